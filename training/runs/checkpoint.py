"""One checkpoint: a folder of `manifest.json`, `policy.safetensors` and `training.safetensors`."""

import hashlib
import json
import re
import shutil
from pathlib import Path
from typing import Any

from ...agents.common.checksums import checksum
from ..common.errors import InputError
from ..config.migration import migrated
from ..config.run import Settings
from .files import atomic, flush

FORMAT = 1
MANIFEST = "manifest.json"
MAX_MANIFEST_MB = 64


class DamagedCheckpoint(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"The checkpoint {path} is damaged: {cause}. Use another one, or copy it again.")
        self.cause = cause


class Checkpoint:
    """The constructor reads and checks only the manifest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if (path / MANIFEST).stat().st_size > MAX_MANIFEST_MB << 20:
                raise ValueError(f"it is over {MAX_MANIFEST_MB} MB")
            self.manifest: dict[str, Any] = json.loads((path / MANIFEST).read_bytes())
            is_newer = self.manifest["format"] > FORMAT
            if not is_newer and self.manifest.pop("checksum") != _digest(self.manifest):
                raise ValueError("it does not match its checksum")
            if not is_newer:
                _check_manifest(self.manifest)
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise DamagedCheckpoint(path, f"{MANIFEST} cannot be read ({error})") from None
        if is_newer:
            raise InputError(
                f"The checkpoint {path} has format {self.manifest['format']}, from a newer release; "
                f"this one reads up to {FORMAT}. Upgrade manege."
            )
        self.step: int = self.manifest["step"]
        self.score: list[float] | None = self.manifest["score"]  # validation measures, most important first

    @classmethod
    def write(cls, path: Path, facts: dict[str, Any], trees: dict[str, Any]) -> "Checkpoint":
        """Save atomically. `facts` go into the manifest; `trees` maps each part to its state, or to a saved file."""
        from ..common.tree import save_tree

        with atomic(path) as temp:
            temp.mkdir(parents=True)
            for part, tree in trees.items():
                if isinstance(tree, Path):
                    shutil.copyfile(tree, temp / f"{part}.safetensors")
                else:
                    save_tree(temp / f"{part}.safetensors", tree)
            files = {file.name: checksum(file) for file in sorted(temp.iterdir())}
            manifest = json.loads(json.dumps(facts | {"format": FORMAT, "files": files}))
            (temp / MANIFEST).write_text(json.dumps(manifest | {"checksum": _digest(manifest)}, indent=1) + "\n")
            for file in temp.iterdir():
                shutil.copymode(temp / MANIFEST, file)  # safetensors makes files that only their owner can read
                flush(file)
        return cls(path)

    @property
    def identity(self) -> str:
        """A string that differs between any two checkpoints, even at the same step."""
        return f"{self.step}-{_digest(self.manifest)[:12]}"

    @property
    def settings(self) -> Settings:
        """The stored settings, which are untrusted: they must pass the checks in `trust/` before they take effect."""
        try:
            return Settings.model_validate(migrated(self.manifest["settings"]))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise DamagedCheckpoint(self.path, f"the settings in its {MANIFEST} are not a run's") from None

    def has(self, part: str) -> bool:
        return f"{part}.safetensors" in self.manifest["files"]

    def verify(self, *parts: str) -> None:
        """Check these parts against their checksums, or all parts if none is named."""
        for name in [f"{part}.safetensors" for part in parts] or self.manifest["files"]:
            if not (self.path / name).is_file():
                raise DamagedCheckpoint(self.path, f"{name} is missing")
            if checksum(self.path / name) != self.manifest["files"].get(name):
                raise DamagedCheckpoint(self.path, f"{name} does not match its checksum")

    def read(self, part: str) -> Any:
        from ..common.tree import load_tree

        self.verify(part)
        try:
            return load_tree(self.path / f"{part}.safetensors")
        except ValueError as error:
            raise DamagedCheckpoint(self.path, f"{part}.safetensors cannot be read ({error})") from None


def _check_manifest(manifest: dict[str, Any]) -> None:
    """Anyone can forge the checksum, and the step and the file names become paths, so check them too."""
    if type(manifest["step"]) is not int or manifest["step"] < 0:
        raise ValueError("its step is not a whole number")
    if not all(isinstance(number, int | float) for number in manifest["score"] or ()):
        raise ValueError("its score is not a list of numbers")
    files = manifest["files"]
    if not isinstance(files, dict) or not all(re.fullmatch(r"[\w-]+\.safetensors", name) for name in files):
        raise ValueError("it lists a file that is not one of a checkpoint's own")


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()

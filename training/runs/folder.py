"""A run folder: where each thing lies, and who may write to it."""

import contextlib
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from ...envs.spec import Keys, TaskSpec
from ..common.errors import InputError
from ..config.plan import Plan
from ..config.run import Settings
from ..config.text import to_yaml
from .checkpoint_manager import CheckpointManager
from .contents import report_files
from .files import follow, point, remove, unshare, write_atomically
from .links import refuse_links_out, remove_drafts

RUNS = Path("runs")
SEARCH_MARK = "machine.txt"  # in the folder of a search
LAST = RUNS / "last"
UNFINISHED = RUNS / ".unfinished"  # lists the runs outside runs/ that had not finished when a later one started
LOCK = ".lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.status = path / "status.json"
        self.curves = path / "curves.png"
        self.demos = path / "demos"
        self.inputs = path / "inputs"
        self.videos = path / "videos"
        self.wandb = path / "wandb.json"
        self.copying = path / ".copying"  # marks a copy that was cut short, and may be made again
        self.checkpoints = CheckpointManager(path / "checkpoints")

    @classmethod
    def unused(cls, name: str) -> "RunFolder":
        stem = re.sub(r"[^\w.-]+", "_", name)
        return cls(next(path for number in itertools.count(1) if not (path := RUNS / f"{stem}-{number}").exists()))

    def _contents(self) -> list[Path]:
        """Those of a run's files and folders that are there."""
        mine = [path for path in vars(self).values() if isinstance(path, Path) and path != self.path]
        return [
            path for path in (self.checkpoints.path, *mine, *map(self.path.joinpath, report_files())) if path.exists()
        ]

    def require_empty(self) -> None:
        if self.copying.exists() and not self.config.exists():
            return
        if self.config.exists() or self.checkpoints.path.exists():
            raise InputError(
                f"{self.path} already holds a run. Continue it with --resume {self.path}, or choose another --run-dir."
            )
        mine = [path.name for path in self._contents()]
        if self.path.is_file() or mine:
            found = f"holds {mine[0]}, which a run would overwrite" if mine else "is a file"
            raise InputError(f"{self.path} {found}. Choose another --run-dir.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when the process ends, however it ends."""
        lock = filelock.FileLock(self.path / LOCK)
        refuse_links_out(self.path)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            unshare(self.path / LOCK)
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"Another process is already training in {self.path}. Stop it, or wait for its end."
            ) from None
        except OSError as error:
            raise InputError(
                f"The run folder {self.path} cannot be written ({error.strerror}). Choose another --run-dir."
            ) from None
        try:
            remove_drafts(self.path)
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def created(self) -> Iterator[None]:
        """Lock a new folder. If the block then finds bad input, leave no trace."""
        made = list(itertools.takewhile(lambda path: not path.exists(), [self.path, *self.path.absolute().parents]))
        with self.locked():
            self.require_empty()
            for path in self._contents():
                remove(path)
            found = set(self.path.iterdir()) - {self.path / LOCK}
            try:
                yield
            except InputError:
                for path in set(self.path.iterdir()) - found:
                    remove(path)
                for path in made:
                    with contextlib.suppress(OSError):
                        path.rmdir()
                raise

    def write_settings(self, settings: Settings) -> None:
        write_atomically(self.config, to_yaml(settings.model_dump()))

    def write_status(self, status: str, **facts: Any) -> None:
        write_atomically(self.status, json.dumps({"status": status, **facts}, indent=1) + "\n")

    def has_finished(self) -> bool:
        try:
            return bool(json.loads(self.status.read_bytes())["status"] == "finished")
        except (OSError, ValueError, KeyError, TypeError):
            return False

    def is_unfinished_run(self) -> bool:
        """A shipped policy has no status, and cannot be resumed."""
        return self.config.is_file() and self.status.is_file() and not self.has_finished()

    @contextlib.contextmanager
    def marked_as_last(self) -> Iterator[None]:
        """Point `runs/last` here. If the block then finds bad input, point it back."""
        is_trial = (self.path.absolute().parent.parent / SEARCH_MARK).exists()
        if is_trial or (LAST.is_dir() and not LAST.is_symlink()):  # a folder of that name is the user's
            yield
            return
        before, had_runs = follow(LAST), RUNS.exists()
        listed = listed_as_unfinished()
        with contextlib.suppress(OSError, ValueError):  # only a convenience
            RUNS.mkdir(exist_ok=True)
            point(LAST, self.path)
            elsewhere = {path for path in (*listed, before) if path.parent != RUNS.resolve()} - {self.path.resolve()}
            _list_as_unfinished(sorted(path for path in elsewhere if RunFolder(path).is_unfinished_run()))
        try:
            yield
        except InputError:
            with contextlib.suppress(OSError, ValueError):
                LAST.unlink() if before == LAST else point(LAST, before)
                _list_as_unfinished(listed)
                if not had_runs:
                    RUNS.rmdir()
            raise

    def keep_inputs(self, plan: Plan) -> None:
        """Copy the files that the settings name, so that the run outlives them and can move to another machine."""

        def keep(name: str) -> str:
            copy = self._copy_of(name)
            if Path(name).is_absolute() and Path(name).is_file() and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(copy, Path(name).read_bytes())
            return name

        for keys in (plan.env, plan.settings.eval_env, plan.settings.demo_env, *plan.stages):
            plan.task.map_files(keys, keep)

    def with_inputs(self, task: TaskSpec, keys: Keys) -> dict[str, Any]:
        """The keys, with this run's copy in place of each file that it has one of."""
        return task.map_files(keys, self.input_for)

    def input_for(self, name: str) -> str:
        """The path of this run's copy of a file; or the name itself, if it has none."""
        return str(self._copy_of(name).absolute()) if os.path.isfile(self._copy_of(name)) else name

    def is_input(self, path: str) -> bool:
        """Whether the path is that of one of this run's copies."""
        places = {self.inputs.absolute(), Path(os.path.abspath(self.inputs))}
        return Path(path).parent.parent in places and Path(path).parent.name != ".." and os.path.isfile(path)

    def _copy_of(self, name: str) -> Path:
        return self.inputs / hashlib.sha256(name.encode()).hexdigest()[:12] / re.split(r"[\\/]", name)[-1]


def listed_as_unfinished() -> list[Path]:
    try:
        return [(RUNS / name).resolve() for name in json.loads(UNFINISHED.read_bytes())]
    except (OSError, ValueError, TypeError):
        return []


def _list_as_unfinished(paths: list[Path]) -> None:
    if paths:
        write_atomically(UNFINISHED, json.dumps([os.path.relpath(path, RUNS.resolve()) for path in paths]))
    else:
        UNFINISHED.unlink(missing_ok=True)

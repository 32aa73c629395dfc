"""Detecting the format of demonstrations, and converting them to ours."""

import logging
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ...common.spaces import as_parts, from_parts
from ..store import DemonstrationError, DemonstrationMismatch, Demonstrations, DemonstrationWriter, Failure
from .episode import Episode, EpisodeMismatch, InvalidEpisode, conform
from .hgail import HGAIL_FORMAT, episode_folders, hgail_episodes
from .imitation import arrow_episodes, npz_episodes
from .minari import hdf5_episodes, table_episodes
from .repairs import Repairs

log = logging.getLogger(__name__)

_PICKLE_CURE = (
    "If you trust the file, convert it where imitation is installed, and pass the folder that this makes: "
    "from imitation.data import serialize; serialize.save('converted', serialize.load(PATH))"
)
_FILE_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error)
_CONTENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Source(NamedTuple):
    """Demonstrations in another project's format."""

    path: Path
    format: str
    needs: str | None  # the optional package that reads this format
    read: Callable[[spaces.Space, spaces.Space], Iterator[Episode]]

    def episodes(self, observation_space: spaces.Space, action_space: spaces.Space) -> Iterator[Episode]:
        """Yield the episodes that are not empty, checked against the spaces and cast to them."""
        try:
            for episode in self.read(observation_space, action_space):
                if isinstance(episode.actions, dict) or len(episode.actions):
                    yield self._conform(episode, observation_space, action_space)
        except DemonstrationError:
            raise
        except InvalidEpisode as error:
            raise DemonstrationError(f"{self.path} has {error}") from None
        except _FILE_ERRORS + _CONTENT_ERRORS as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise DemonstrationError(
                f"{self.path} cannot be read as {self.format}: {cause}. Copy or export it again."
            ) from None

    def _conform(self, episode: Episode, observation_space: spaces.Space, action_space: spaces.Space) -> Episode:
        lead = f"In the demonstrations {self.path}, {episode.name} has"
        try:
            return conform(episode, observation_space, action_space)
        except EpisodeMismatch as error:
            raise DemonstrationMismatch(f"{lead} {error}. Give ones that were recorded in this environment.") from None
        except InvalidEpisode as error:
            raise DemonstrationError(f"{lead} {error}") from None

    def check(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        """Read every episode and write nothing, so that a fault in any of them is found before a run starts."""
        if not sum(1 for _ in self.episodes(observation_space, action_space)):
            raise DemonstrationError(f"The demonstrations {self.path} hold no step. Give at least one episode.")

    def copy_to(self, writer: DemonstrationWriter) -> None:
        """Add every episode, cast to the writer's spaces."""
        repairs = Repairs(writer.observation_space, writer.action_space)
        for episode in map(repairs.apply, self.episodes(writer.observation_space, writer.action_space)):
            parts, actions, rewards = as_parts(episode.observations), episode.actions, episode.rewards
            rows = [from_parts(dict(zip(parts, row))) for row in zip(*parts.values())]
            steps = list(map(writer.pack, rows, actions, np.zeros(len(actions)) if rewards is None else rewards))
            episode_return = None if rewards is None else float(np.sum(rewards))
            writer.add_episode(steps, rows[-1], episode_return, episode.terminated)
        repairs.report()


def merge(
    sources: Sequence[Source | Demonstrations],
    target: Path,
    observation_space: spaces.Space,
    action_space: spaces.Space,
    failure: Failure = lambda episode: None,
) -> None:
    """Write the episodes of all sources, in order, into one new store. Those that failed are left out."""
    origins = [{"format": each.format} if isinstance(each, Source) else each.source for each in sources]
    origin = origins[0] if len(origins) == 1 else {"merged": origins}
    with DemonstrationWriter(target, observation_space, action_space, origin, failure) as writer:
        for index, source in enumerate(sources):
            first = len(writer.episodes)
            source.copy_to(writer)
            added = writer.episodes[first:]
            if len(sources) > 1 and not all("terminated" in episode for episode in added):
                for episode in added:  # their endings are inferred from their lengths, by that source's own time limit
                    episode["source"] = index
    if writer.failures:
        log.warning(f"In the demonstrations, {writer.describe_failures()}. Those are left out.")


def minari_folder(name: str) -> Path | None:
    """The folder of the local Minari data set with this id, or None."""
    folder = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser() / name
    return folder if (folder / "data" / "metadata.json").is_file() else None


def detect_format(path: Path) -> Source:
    """Detect the format from the contents of a file or folder."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(b"\x80") or path.suffix.lower() in (".pkl", ".pickle", ".pt", ".pth"):
            raise DemonstrationError(f"{path} is a pickle, which can run code and is never loaded. {_PICKLE_CURE}")
        if start.startswith(b"PK"):
            return Source(path, "imitation's .npz", None, lambda *_: npz_episodes(path))
        if start.startswith(b"\x89HDF"):
            return Source(path, "a Minari data set", "h5py", lambda *both: hdf5_episodes(path, *both))
    elif (path / "state.json").is_file():
        return Source(path, "imitation's Arrow folder", "pyarrow", lambda *_: arrow_episodes(path))
    elif data := next((folder for folder in (path / "data", path) if (folder / "metadata.json").is_file()), None):
        if (data / "main_data.hdf5").is_file():
            return detect_format(data / "main_data.hdf5")
        return Source(path, "a Minari data set", "pyarrow", lambda *both: table_episodes(data, *both))
    elif episode_folders(path):
        return Source(path, HGAIL_FORMAT, None, lambda *both: hgail_episodes(path, *both))
    raise DemonstrationError(
        f"{path} holds no demonstrations in a known format. Give a folder that --record wrote, imitation's .npz file "
        "or Arrow folder, a Minari data set, or hGAIL's gail_experts folder."
    )

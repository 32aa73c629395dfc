"""Writing that a crash cannot leave half done."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...agents.common.checksums import checksum as checksum

ON_WINDOWS = os.name == "nt"


def draft_for(path: Path) -> Path:
    """A free name beside the path. Whatever had that name is removed, since it may be a link to another file."""
    remove(draft := path.with_name(f".{path.name}.partial"))
    return draft


def remove(path: Path) -> None:
    """A file or a folder; of a link, only the link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def unshare(path: Path) -> None:
    """Before a file is changed in place: if it is a hard link, which shares its bytes, replace it with a copy."""
    if path.is_file() and path.stat().st_nlink > 1:
        write_atomically(path, path.read_bytes())


def write_atomically(path: Path, content: str | bytes) -> None:
    draft = draft_for(path)
    try:
        with draft.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_folder(path: Path, contents: dict[str, bytes]) -> None:
    """A new folder with files of these names. It appears whole."""
    draft = draft_for(path)
    try:
        draft.mkdir()
        for name, content in contents.items():
            write_atomically(draft / name, content)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def point(link: Path, target: Path) -> None:
    """Make `link` stand for the folder `target`: a symbolic link, or else a pointer file that holds its path.

    Windows always gets the file, since it cannot replace a link to a folder.
    """
    relative = Path(os.path.relpath(target.resolve(), link.parent.resolve())).as_posix()
    draft = link.with_name(f".{link.name}.{os.getpid()}.partial")
    draft.unlink(missing_ok=True)
    try:
        if not ON_WINDOWS:
            with suppress(OSError):  # a disk that has no links
                draft.symlink_to(relative, target_is_directory=True)
                draft.replace(link)
                return
        if link.is_symlink():  # the run began elsewhere
            link.unlink()
        write_atomically(link, relative)
    finally:
        draft.unlink(missing_ok=True)


def follow(link: Path) -> Path:
    """The folder that `point` made this path stand for; any other path as it is."""
    if link.is_symlink():
        return Path(os.path.realpath(link))  # which, unlike Path.resolve, takes a link that leads to itself
    if link.name.lower() in ("latest", "best", "last") and link.is_file():
        with link.open(encoding="utf-8", errors="replace") as file:
            return Path(os.path.realpath(link.parent / file.read(4096).replace("\0", "").rstrip("\r\n")))
    return link


def copy_folder(source: Path, target: Path, names: Sequence[str] = ()) -> None:
    """For folders that never change. The copy appears whole, and costs no space where files can be linked.

    :param names: the only files to copy; by default all.
    """

    def link_or_copy(old: Path, new: Path) -> None:
        try:
            os.link(old.resolve(), new)
        except OSError:
            shutil.copyfile(old, new)

    draft = draft_for(target)
    try:
        draft.mkdir(parents=True)
        # Not shutil.copytree, whose errors lose their errno.
        for path in [source / name for name in names] or sorted(source.rglob("*")):
            copy = draft / path.relative_to(source)
            copy.mkdir() if path.is_dir() else link_or_copy(path, copy)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)

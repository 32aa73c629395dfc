"""Writing that a crash cannot leave half done."""

import os
import shutil
from pathlib import Path

from ...agents.checksums import checksum as checksum


def write_atomically(path: Path, content: str | bytes) -> None:
    draft = path.with_name(f".{path.name}.partial")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_folder(path: Path, contents: dict[str, bytes]) -> None:
    """A new folder with files of these names. It appears whole."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        draft.mkdir(exist_ok=True)
        for name, content in contents.items():
            write_atomically(draft / name, content)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def point(link: Path, target: Path) -> None:
    """Make `link` stand for the folder `target`: a symbolic link, or where there are none a file with its path."""
    relative = os.path.relpath(target.resolve(), link.parent.resolve())
    draft = link.with_name(f".{link.name}.{os.getpid()}.partial")
    draft.unlink(missing_ok=True)
    try:
        draft.symlink_to(relative, target_is_directory=True)
        draft.replace(link)
    except OSError:
        draft.unlink(missing_ok=True)
        write_atomically(link, relative)


def follow(link: Path) -> Path:
    """The folder that `point` made this path stand for; any other path as it is."""
    if link.is_symlink():
        return link.resolve()
    if link.name in ("latest", "best", "last") and link.is_file():
        return (link.parent / link.read_text(encoding="utf-8", errors="replace")[:4096]).resolve()
    return link


def copy_folder(source: Path, target: Path) -> None:
    """For folders that never change. The copy appears whole, and costs no space where files can be linked."""

    def link_or_copy(old: str, new: str) -> None:
        try:
            os.link(old, new)
        except OSError:
            shutil.copyfile(old, new)

    draft = target.with_name(f".{target.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    shutil.copytree(source, draft, copy_function=link_or_copy)
    draft.chmod(draft.stat().st_mode | 0o700)
    draft.rename(target)

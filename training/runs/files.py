"""Atomic writes of files, folders and links, which a crash cannot leave half done."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

ON_WINDOWS = os.name == "nt"


@contextmanager
def atomic(path: Path, temp_stem: str = "") -> Iterator[Path]:
    """Yield a temporary path beside `path`, to fill with a file, a folder or a link. On success it replaces `path`.

    :param temp_stem: a unique name, if several processes may write to `path` at once.
    """
    temp = path.with_name(f".{temp_stem or path.name}.partial")
    remove(temp)  # a leftover may be a link to another file
    try:
        yield temp
        temp.replace(path)
    finally:
        with suppress(OSError):
            remove(temp)


def remove(path: Path) -> None:
    """Remove a file or a folder. A symlink is removed, not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def break_hard_link(path: Path) -> None:
    """Replace a hard link with a copy, so that changing the file in place changes no other file."""
    if path.is_file() and path.stat().st_nlink > 1:
        write_atomically(path, path.read_bytes())


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic(path) as temp:
        with temp.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        flush(temp)


def write_folder(path: Path, contents: dict[str, bytes]) -> None:
    """Atomically create a folder with these files."""
    with atomic(path) as temp:
        temp.mkdir()
        for name, content in contents.items():
            write_atomically(temp / name, content)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def set_link(link: Path, target: Path) -> None:
    """Point `link` at the folder `target`: with a symlink, or else with a text file that holds the relative path.

    Windows always gets the text file, since it cannot atomically replace a symlink to a folder.
    """
    relative = Path(os.path.relpath(target.resolve(), link.parent.resolve())).as_posix()
    if not ON_WINDOWS:
        with suppress(OSError):  # the file system has no symlinks
            with atomic(link, f"{link.name}.{os.getpid()}") as temp:
                temp.symlink_to(relative, target_is_directory=True)
            return
    if link.is_symlink():  # the run began on another system
        link.unlink()
    write_atomically(link, relative)


def resolve_link(link: Path) -> Path:
    """Return the target of a link that `set_link` made. Any other path is returned unchanged."""
    if link.is_symlink():
        return Path(os.path.realpath(link))  # Path.resolve would raise for a symlink loop
    if link.name.lower() in ("latest", "best", "last") and link.is_file():
        with link.open(encoding="utf-8", errors="replace") as file:
            return Path(os.path.realpath(link.parent / file.read(4096).replace("\0", "").rstrip("\r\n")))
    return link


def link_or_copy(source: Path, target: Path) -> None:
    """Hard-link a file that never changes, or copy it if the file system cannot."""
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def copy_folder(source: Path, target: Path, names: Sequence[str] = ()) -> None:
    """Atomically copy a folder that never changes, or only the files in `names`."""
    with atomic(target) as temp:
        temp.mkdir(parents=True)
        # Not shutil.copytree, whose errors lose their errno.
        for path in [source / name for name in names] or sorted(source.rglob("*")):
            copy = temp / path.relative_to(source)
            copy.mkdir() if path.is_dir() else link_or_copy(path, copy)

"""`run_search`, the entry point of a hyperparameter search."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ..common.console import console_logging
from ..common.errors import InputError, user_path
from ..common.plugins import require_extra
from ..runs.folder import LOCK, RUNS, SEARCH_MARK, RunFolder
from ..trust.check import trust_context
from .admitting import admit_starting_points
from .plan import read_plan


def run_search(
    file: str | Path,
    *,
    changes: Mapping[str, Any] | None = None,
    run_dir: str | Path | None = None,
    trust: bool = False,
) -> Path:
    """Start or continue a search, as `train.py --search` does. Return its folder.

    :param changes: settings for every trial, as after --set.
    :param trust: allow the code, servers and paths that the stored trials of someone else's search name.
    """
    plan = read_plan(file, changes or {})
    for module in ("optuna", "cmaes"):
        require_extra(module, "search", "--search")
    from .study import Search

    path = RUNS / f"search-{Path(file).stem}" if run_dir is None else user_path(run_dir)
    names = {entry.name for entry in path.glob("*")} - {LOCK}
    if path.is_file() or (names and not names & {SEARCH_MARK, "search.db"}):
        raise InputError(f"{path} holds something other than a search. Choose another --run-dir.")
    new_folders = [folder for folder in (path, *path.parents) if not folder.exists()]
    with console_logging(), trust_context(trust):
        admit_starting_points(plan)
        try:
            with RunFolder(path).locked(), ExitStack() as stack:
                Search(plan, path, stack, trust).run()
        except InputError:
            with suppress(OSError):  # remove the folders that hold nothing but the lock
                for folder in new_folders:
                    (folder / LOCK).unlink(missing_ok=True)
                    folder.rmdir()
            raise
    return path

"""A helper process that reports in lines of JSON, and ends when its parent does."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path


class Helper:
    """The parent's side. `on_report` is called from another thread, and a last time with ("ended", "").

    :param scratch: a folder for the client's cache, logs and staged copies, which it never clears by itself.
    """

    def __init__(
        self, module: str, arguments: list[str], on_report: Callable[[str, str], None], scratch: Path | None = None
    ) -> None:
        folders = {} if scratch is None else dict.fromkeys(("WANDB_CACHE_DIR", "WANDB_DATA_DIR"), str(scratch))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, json.dumps(sys.path), f"{__package__}.{module}", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | folders | {"WANDB_SILENT": "true"},
            start_new_session=True,  # out of reach of Ctrl-C, so that it can still upload the last checkpoint
        )
        self._reader = threading.Thread(target=self._read, args=(on_report,), daemon=True)
        self._reader.start()

    def _read(self, on_report: Callable[[str, str], None]) -> None:
        assert self.process.stdout is not None
        for line in self.process.stdout:
            if line.startswith(MARK):
                on_report(*json.loads(line.removeprefix(MARK)))
        on_report("ended", "")

    def tell(self, line: str) -> None:
        assert self.process.stdin is not None
        try:
            os.write(self.process.stdin.fileno(), f"{line}\n".encode())
        except OSError:
            return  # it has ended, which `on_report` hears of

    def stop(self, patience_s: float) -> None:
        try:
            self.process.wait(patience_s)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.process.kill()  # the client's own service process follows it
            self.process.wait()
            self._reader.join(2)
            assert self.process.stdin is not None
            self.process.stdin.close()


MARK = b"manege:"
# With the parent's path, and not the working folder first: that often holds a data folder called wandb, and may
# be someone else's run.
_START = (
    "import sys, json, importlib; sys.path[:] = json.loads(sys.argv[1]); "
    "importlib.import_module(sys.argv[2]).main(*sys.argv[3:])"
)

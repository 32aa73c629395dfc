"""The helper process's side of `helper.py`. Run as a helper itself, it reports the client's login and settings."""

import json
import os
import threading
from collections.abc import Callable
from typing import Any

import wandb
from wandb.sdk.wandb_setup import singleton  # `wandb.setup` gives the same, but starts the client's service

from .helper import MARK


def report(kind: str, text: Any = "") -> None:
    text = " ".join(str(text).split())
    for key in filter(None, (os.environ.get("WANDB_API_KEY"), singleton().settings.api_key)):
        text = text.replace(key, "[key]")
    os.write(1, b"\n" + MARK + json.dumps([kind, text[:500]]).encode() + b"\n")


def listen(on_line: Callable[[str], None], clean_up: Callable[[], None]) -> None:
    """Pass on what the parent tells, and when the parent is gone, clean up and end the process."""

    def read() -> None:
        while told := os.read(0, 4096):
            on_line(told.decode().strip())
        try:
            clean_up()
        finally:
            os._exit(1)

    threading.Thread(target=read, daemon=True).start()


def login_problem() -> str:
    """Empty if the client finds credentials. It neither prompts nor connects."""
    singleton().settings.mode = "online"  # in the other modes it does not look
    try:
        return "" if wandb.login(prompt=False, verify=False) else "you are not logged in to wandb"
    except wandb.Error as error:
        return f"wandb refuses your login ({error})"


def main() -> None:
    settings = singleton().settings
    # `wandb init` writes under WANDB_DIR, but the client first reads its files before it has read that variable.
    settings.update_from_system_settings()
    settings.update_from_env_vars(dict(os.environ))
    report("mode", "offline" if settings.mode == "dryrun" else settings.mode)
    report("project", settings.project or "")
    report("entity", settings.entity or "")
    report("login_problem", login_problem())

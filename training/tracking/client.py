"""The child's side of `helper.py`. Its own `main` reports the wandb client's login and settings."""

import json
import os
import threading
from collections.abc import Callable
from typing import Any

import wandb
from wandb.sdk.wandb_setup import singleton  # `wandb.setup` gives the same, but starts the client's service

from .helper import REPORT_PREFIX


def report(kind: str, text: Any = "") -> None:
    """Send one line to the parent, with the API key masked."""
    text = " ".join(str(text).split())
    for key in filter(None, (os.environ.get("WANDB_API_KEY"), singleton().settings.api_key)):
        text = text.replace(key, "[key]")
    os.write(1, b"\n" + REPORT_PREFIX + json.dumps([kind, text[:500]]).encode() + b"\n")


def watch_parent(on_message: Callable[[], None], clean_up: Callable[[], None]) -> None:
    """Call `on_message` when the parent writes to stdin. When the parent is gone, clean up and exit."""

    def read() -> None:
        while os.read(0, 4096):
            on_message()
        try:
            clean_up()
        finally:
            os._exit(1)

    threading.Thread(target=read, daemon=True).start()


def login_problem() -> str:
    """Return why wandb has no usable credentials, or an empty string. This neither prompts nor connects."""
    singleton().settings.mode = "online"  # in other modes the client does not look for credentials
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

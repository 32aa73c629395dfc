"""What the wandb client says of this user. It is asked in a helper process, so training never imports it."""

import os
import queue
from typing import NamedTuple

from ..common.errors import InputError
from .helper import Helper

LOG_IN = "Run 'wandb login', or set WANDB_API_KEY."


class Account(NamedTuple):
    mode: str  # online, offline or disabled: from WANDB_MODE, `wandb offline` or `wandb disabled`
    project: str = ""  # from WANDB_PROJECT or `wandb init`
    entity: str = ""  # likewise
    login_problem: str = ""  # empty for a user who is logged in


def find_account(setting: str, is_given: bool = False) -> Account:
    """`setting` is `run.wandb`. Asking takes about a second, so it is left out where wandb is off anyway.

    :param is_given: the setting comes from this command, and so outranks the client's mode. A stored one does not,
        since the run may be someone else's.
    """
    outranks_client = is_given and setting in ("online", "offline")
    if setting == "off" or (os.environ.get("WANDB_MODE") == "disabled" and not outranks_client):
        return Account("disabled")
    reports: queue.Queue[tuple[str, str]] = queue.Queue()
    helper = Helper("client", [], lambda *heard: reports.put(heard))
    answers = dict(iter(reports.get, ("ended", "")))
    helper.stop(0)
    return Account(
        setting if outranks_client else answers.get("mode", "online"),
        answers.get("project", ""),
        answers.get("entity", ""),
        answers.get("login_problem", "the wandb client does not start (see 'wandb status')"),
    )


def wandb_mode(setting: str, account: Account) -> str:
    """online, offline or off."""
    if setting == "off" or account.mode == "disabled":
        return "off"
    if "offline" in (setting, account.mode):
        return "offline"
    if setting == "online" and account.login_problem:
        raise InputError(f"run.wandb is online, but {account.login_problem}. {LOG_IN} Or pass --wandb off.")
    return "off" if account.login_problem else "online"

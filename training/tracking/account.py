"""Whether the user is logged in, found where the client would look, without importing it or asking anyone."""

import configparser
import netrc
import os
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import InputError

LOG_IN = "Run 'wandb login', or set WANDB_API_KEY."


def wandb_mode(setting: str) -> str:
    """online, offline or off."""
    if setting == "auto":
        chosen = _client_setting("mode").lower()  # by WANDB_MODE, `wandb offline` or `wandb disabled`
        if chosen in ("offline", "dryrun", "disabled"):
            return "off" if chosen == "disabled" else "offline"
        return "online" if is_logged_in() else "off"
    if setting == "online" and not is_logged_in():
        raise InputError(f"run.wandb is online, but you are not logged in to wandb. {LOG_IN} Or pass --wandb off.")
    return setting


def is_logged_in() -> bool:
    return bool(_api_key() or _client_setting("identity_token_file"))


def without_key(text: str) -> str:
    key = _api_key()
    return text.replace(key, "[key]") if key else text


def _api_key() -> str:
    host = urlsplit(_client_setting("base_url") or "https://api.wandb.ai")
    files = [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]
    for file in files:
        try:
            hosts = netrc.netrc(Path(file).expanduser()).hosts
        except (OSError, ValueError, netrc.NetrcParseError):
            continue
        if entry := hosts.get(host.netloc) or hosts.get(host.hostname or ""):
            return _client_setting("api_key") or entry[2] or ""
    return _client_setting("api_key")


def _client_setting(name: str) -> str:
    if value := os.environ.get(f"WANDB_{name.upper()}"):
        return value
    user = Path(os.environ.get("WANDB_CONFIG_DIR", "~/.config/wandb")).expanduser()
    workspace = Path(os.environ.get("WANDB_DIR", ".")) / "wandb"
    files = configparser.ConfigParser(interpolation=None)
    try:
        files.read([user / "settings", workspace / "settings"])
    except (configparser.Error, ValueError):
        return ""
    return files.get("default", name, fallback="")

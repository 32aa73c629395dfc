"""Parsing of the settings that concern a CARLA server: its address and its weather. This needs no `carla`."""

import re
from typing import NamedTuple

_ADDRESS = re.compile(r"([a-z0-9_][a-z0-9_.-]{0,252}):([0-9]{1,5})")
_SKIES = ("Clear", "Cloudy", "Wet", "WetCloudy", "SoftRain", "MidRain", "HardRain")
WEATHERS = [f"{sky}{hour}".replace("MidRainNoon", "MidRainyNoon") for sky in _SKIES for hour in ("Noon", "Sunset")]
WEATHER_GROUPS = {  # Roach's
    "simple": ["ClearNoon"],
    "train": ["ClearNoon", "WetNoon", "HardRainNoon", "ClearSunset"],
    "new": ["SoftRainSunset", "WetSunset"],
    "train_eval": ["WetNoon", "ClearSunset"],
    "all": WEATHERS,
}
DYNAMIC_WEATHER = re.compile(r"dynamic(?:_([0-9]{1,4}(?:\.[0-9]+)?))?")


class ServerError(ValueError):
    """A server cannot be used. The message names it, the cause and the cure."""


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    match = _ADDRESS.fullmatch(text.strip().lower())
    if not match or not 0 < int(match[2]) < 2**16:
        raise ValueError("a server is named as HOST:PORT, such as localhost:2000, by a host name or an IPv4 address")
    return Address(match[1], int(match[2]))


def identity(address: str) -> str:
    """Return the address with localhost spelled 127.0.0.1, for comparing servers. No DNS lookup is made."""
    return re.sub(r"^localhost:", "127.0.0.1:", address)


def check_weather(name: str) -> str:
    """Return the canonical spelling of a value of `env.weather`."""
    known = {other.lower(): other for other in (*WEATHER_GROUPS, *WEATHERS)}
    word = name.strip().lower()
    if word not in known and not DYNAMIC_WEATHER.fullmatch(word):
        groups = ", ".join(WEATHER_GROUPS)
        raise ValueError(f"it should be a group ({groups}), a preset such as WetNoon, or dynamic_K, as in dynamic_1.0")
    return known.get(word, word)

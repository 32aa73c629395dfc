"""Roach's weather groups, and its weather that changes during an episode."""

import math
import re

import numpy as np

_SKIES = ("Clear", "Cloudy", "Wet", "WetCloudy", "SoftRain", "MidRain", "HardRain")
PRESETS = [f"{sky}{hour}".replace("MidRainNoon", "MidRainyNoon") for sky in _SKIES for hour in ("Noon", "Sunset")]
GROUPS = {
    "simple": ["ClearNoon"],
    "train": ["ClearNoon", "WetNoon", "HardRainNoon", "ClearSunset"],
    "new": ["SoftRainSunset", "WetSunset"],
    "train_eval": ["WetNoon", "ClearSunset"],
    "all": PRESETS,
}
_DYNAMIC = re.compile(r"dynamic(?:_([0-9]{1,4}(?:\.[0-9]+)?))?")
STORM_RANGE = (-250.0, 100.0)
STORM_PER_S = 1.3


def check_weather(name: str) -> str:
    """Its usual spelling."""
    known = {other.lower(): other for other in (*GROUPS, *PRESETS)}
    word = name.strip().lower()
    if word not in known and not _DYNAMIC.fullmatch(word):
        raise ValueError(
            f"it should be a group ({', '.join(GROUPS)}), a preset such as WetNoon, or such as dynamic_1.0"
        )
    return known.get(word, word)


class Weather:
    """Of one episode: one of CARLA's presets, and what changes in it with time."""

    def __init__(self, name: str, rng: np.random.Generator) -> None:
        dynamic = _DYNAMIC.fullmatch(name)
        self.preset = str(rng.choice(PRESETS if dynamic else GROUPS.get(name, [name])))
        self.pace = float(dynamic[1] or 1) if dynamic else 0.0
        self._sun_phase, self._storm_phase = rng.uniform(0, math.tau), rng.uniform(0, 2)

    def changes(self, seconds: float) -> dict[str, float]:
        """Fields of `carla.WeatherParameters`."""
        if not self.pace:
            return {}
        time, (calm, worst) = self.pace * seconds, STORM_RANGE
        sweep = (self._storm_phase + STORM_PER_S * time / (worst - calm)) % 2  # up, then down
        storm = calm + (worst - calm) * min(sweep, 2 - sweep)
        return {
            "sun_altitude_angle": 70 * math.sin(0.008 * time + self._sun_phase) - 20,
            "precipitation": min(max(storm, 0), 80),
            "cloudiness": min(max(storm + 40, 0), 90),
            "fog_density": min(max(storm - 10, 0), 30),
        }

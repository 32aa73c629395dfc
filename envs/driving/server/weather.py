"""The weather of an episode on a CARLA server, including Roach's dynamic weather."""

import math

import numpy as np

from ..server_settings import DYNAMIC_WEATHER, WEATHER_GROUPS, WEATHERS

STORM_RANGE = (-250.0, 100.0)
STORM_PER_S = 1.3


class Weather:
    """One of CARLA's presets, drawn for an episode. With a `pace` above 0, sun and storm change over time."""

    def __init__(self, name: str, rng: np.random.Generator) -> None:
        dynamic = DYNAMIC_WEATHER.fullmatch(name)
        self.preset = str(rng.choice(WEATHERS if dynamic else WEATHER_GROUPS.get(name, [name])))
        self.pace = float(dynamic[1] or 1) if dynamic else 0.0
        self._sun_phase, self._storm_phase = rng.uniform(0, math.tau), rng.uniform(0, 2)

    def changes(self, seconds: float) -> dict[str, float]:
        """Return the fields of `carla.WeatherParameters` that override the preset at this time of the episode."""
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

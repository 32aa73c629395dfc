"""Fitting a car's constants to logged drives, by least squares on the errors of their replays."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from .logs import Log
from .parameters import Physics
from .replay import predict

# How far each fitted constant may be from where it starts, as a standard deviation of its logarithm. A constant about
# which the logs say nothing therefore stays put. Those not listed are never changed.
UNCERTAINTY = {
    "mass_kg": 0.1,
    "torque_nm": 0.3,
    "engine_inertia_kgm2": 0.2,
    "damping_full_throttle": 0.5,
    "damping_no_throttle": 0.2,
    "clutch_strength": 0.2,
    "gear_ratios": 0.05,
    "launch_rpm": 0.2,
    "upshift_rpm": 0.1,
    "downshift_rpm": 0.1,
    "shift_s": 0.2,
    "shift_interval_s": 0.3,
    "rolling_mps2": 0.5,
    "drag_kg_per_m": 0.3,
    "brake_mps2": 0.3,
    "lock_speed_mps": 0.1,
    "max_steer_deg": 0.05,
    "steering_share": 0.05,
    "rear_axle_m": 0.1,
    "cornering_mps2": 0.3,
    "yaw_response_mps2": 0.3,
}
MAX_DEVIATIONS = 4.0
HORIZONS_S = (0.25, 1.0, 3.0)
# The errors of x, y, yaw and speed that count alike, at each horizon. Larger ones count linearly, not squared, so that
# a slope or a bump in a log does not bend the fit.
TOLERANCES = np.array([[0.2, 0.2, 0.002, 0.2], [0.3, 0.3, 0.005, 0.4], [0.15, 0.15, 0.02, 1.0]])
LOG_WEIGHT = 30.0  # against the pull of `UNCERTAINTY`, a log counts as this many independent replays
STARTS_PER_LOG = 150
PROBES = (0.3, 0.1, 0.03)  # the steps of the finite differences, in deviations: a small one cannot see a shift move


def _moved(start: Physics, deviations: np.ndarray) -> Physics:
    changes, first = {}, 0
    for name, uncertainty in UNCERTAINTY.items():
        old = np.atleast_1d(getattr(start, name))
        new = [float(f"{value:.5g}") for value in old * np.exp(uncertainty * deviations[first : first + len(old)])]
        changes[name], first = tuple(new) if len(new) > 1 else new[0], first + len(old)
    return start._replace(**changes)  # type: ignore[arg-type]


def _replay_residuals(physics: Physics, log: Log) -> np.ndarray:
    prediction = predict(physics, log, HORIZONS_S, stride=max(len(log.t) // STARTS_PER_LOG, 1))
    errors = (prediction.ours - prediction.real) / TOLERANCES
    return (errors / (1 + errors**2) ** 0.25).ravel() * np.sqrt(LOG_WEIGHT / len(errors))


def fit_physics(start: Physics, logs: Sequence[Log], max_steps: int = 8) -> Physics:
    """Return the constants near `start` that replay the logs best. Each log counts alike, whatever its length."""

    def residuals(deviations: np.ndarray) -> np.ndarray:
        physics = _moved(start, deviations)
        return np.concatenate([deviations, *(_replay_residuals(physics, log) for log in logs)])

    def jacobian(deviations: np.ndarray, probe: float) -> np.ndarray:
        here = residuals(deviations)
        return (
            np.column_stack([residuals(deviations + step) - here for step in probe * np.eye(len(deviations))]) / probe
        )

    deviations = np.zeros(sum(np.size(getattr(start, name)) for name in UNCERTAINTY))
    for probe in PROBES:
        deviations = least_squares(
            lambda values, _: residuals(values),
            deviations,
            jacobian,
            bounds=(-MAX_DEVIATIONS, MAX_DEVIATIONS),
            ftol=2e-3,
            max_nfev=max_steps,
            args=(probe,),
        ).x
    return _moved(start, deviations)

"""An observation normaliser for a learner that sees only demonstrations."""

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from ..common.spaces import as_parts
from .store import Demonstrations

ROWS_AT_ONCE = 1024  # which bounds the memory that images take


def fit_normaliser(normaliser: VecNormalize | None, demonstrations: Demonstrations | None) -> None:
    """Give it the mean and variance of the demonstrated observations, unless it came with some from another run."""
    if normaliser is None or not normaliser.norm_obs or demonstrations is None:
        return
    unfitted = {key: moments for key, moments in as_parts(normaliser.obs_rms).items() if moments.count < 1}
    for start in range(0, len(demonstrations) if unfitted else 0, ROWS_AT_ONCE):
        rows = np.arange(start, min(start + ROWS_AT_ONCE, len(demonstrations)))
        parts = as_parts(demonstrations.read(rows).observations)
        for key, moments in unfitted.items():
            moments.update(parts[key])

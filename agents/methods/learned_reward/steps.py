"""Steps as a learned reward reads them, from either kind of buffer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch as th

from ...common.batches import Pairs


class StepReader(NamedTuple):
    """Rows count through the buffer's (position, environment) in C order.

    Observations are tensors as the policy gets them, and actions are in the units of the model's action space.
    """

    n_rows: int
    pairs: Callable[[th.Tensor], Pairs]
    next_observations: Callable[[th.Tensor], Any]

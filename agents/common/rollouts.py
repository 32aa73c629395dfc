"""A speed-up of SB3's on-policy loop, which matters with hundreds of environments."""

from typing import Any

import numpy as np


class EndedEpisodesOnly:
    """A mixin for algorithms that looks for episode statistics only where `dones` is set. SB3 reads every info."""

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: np.ndarray | None = None) -> None:
        ended = np.arange(len(infos)) if dones is None else np.flatnonzero(dones)
        super()._update_info_buffer([infos[env] for env in ended], None if dones is None else dones[ended])  # type: ignore[misc]

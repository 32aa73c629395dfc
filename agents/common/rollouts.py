"""Savings in SB3's on-policy loop, which matter when there are hundreds of environments."""

from typing import Any

import numpy as np


class EndedEpisodesOnly:
    """A base of an algorithm. SB3 would look for the summary of an episode in every info of every step."""

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: np.ndarray | None = None) -> None:
        ended = np.arange(len(infos)) if dones is None else np.flatnonzero(dones)
        super()._update_info_buffer([infos[env] for env in ended], None if dones is None else dones[ended])  # type: ignore[misc]

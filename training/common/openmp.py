"""How torch's threads wait for work. This module does not import torch, which reads the setting as it loads."""

import os

# An idle thread of GNU OpenMP spins 300,000 times, some milliseconds, before it sleeps. That takes a core from the
# simulator's threads. And if another program has that core, every small operation waits for a whole time slice.
SPINS = 3000


def shorten_spinning() -> None:
    """It has no effect once torch is imported, or if the user has chosen how OpenMP waits."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS))

"""Simulators and their tasks. Nothing here knows of torch or SB3."""

import time

IMPORTED_AT = time.time()  # a source file that is newer than this may not be the code that runs

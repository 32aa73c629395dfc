"""Simulators and their tasks. This package imports neither torch nor SB3."""

import time

IMPORTED_AT = time.time()  # a source file modified after this time may differ from the code that is running

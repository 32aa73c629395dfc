"""Towns: their roads, lanes, surfaces and stop lines, generated or read from OpenDRIVE."""

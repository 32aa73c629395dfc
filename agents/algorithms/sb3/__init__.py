"""The algorithms of SB3 and sb3-contrib that are used as they are."""

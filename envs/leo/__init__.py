"""Planar robots that learn to balance and to walk, in MuJoCo: Leo, and three of Gymnasium's."""

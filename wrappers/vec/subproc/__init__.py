"""A SubprocVecEnv that shares its observations and outlives its workers."""

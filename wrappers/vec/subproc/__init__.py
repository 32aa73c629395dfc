"""A SubprocVecEnv that passes observations through shared memory and restarts lost workers."""

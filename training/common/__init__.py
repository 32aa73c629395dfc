"""What every part of `training/` may use: errors, messages, signals, seeds and devices."""

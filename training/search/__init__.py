"""`train.py --search`: trying settings, on Optuna."""

"""`train.py --search`: hyperparameter search with Optuna."""

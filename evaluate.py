"""Evaluate a policy: `python evaluate.py --help`."""

import sys

try:
    from manege.training.cli.evaluate import main
except ModuleNotFoundError as error:
    sys.exit(f"error: {error}. Run 'make setup', then 'source .venv/bin/activate'.")

if __name__ == "__main__":
    sys.exit(main())

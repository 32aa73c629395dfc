"""Loading a trained policy."""

from .policy import load_policy

__all__ = ["load_policy"]

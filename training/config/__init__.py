"""From recipes, files and flags to checked settings."""

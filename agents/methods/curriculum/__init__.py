"""Training in stages, for any algorithm on any environment whose `stage` can be set."""

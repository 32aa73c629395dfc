"""Converting other projects' demonstrations to our format, an episode at a time. Pickled data is never read."""

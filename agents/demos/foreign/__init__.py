"""Other projects' demonstrations, read an episode at a time into our store. Whatever is pickled is never read."""

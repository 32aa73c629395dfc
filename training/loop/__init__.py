"""Starting or resuming a run, and the callbacks that evaluate, log and save it."""

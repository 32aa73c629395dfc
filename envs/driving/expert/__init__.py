"""The scripted driver that gives demonstrations."""

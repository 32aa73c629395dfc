"""The driving world that needs no server."""

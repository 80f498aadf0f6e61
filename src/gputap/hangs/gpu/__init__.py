"""Unfinished GPU work: `hang` (the client) asks the `run` that records it (the server)."""

"""Starts a program with the agent preloaded, and supervises it until it ends."""

"""Reaches a process that is already running: loads the agent, and asks it to record."""

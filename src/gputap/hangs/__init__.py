"""Explains what live processes are waiting for, from outside and with no agent."""

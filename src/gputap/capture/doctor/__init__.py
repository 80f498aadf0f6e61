"""Checks what works on this machine, and runs the self-test."""

"""Reads a live process: its threads, memory, system calls and stacks."""

"""Turns a spool into a rocpd database: gives names to numbers, and joins GPU work to its calls."""

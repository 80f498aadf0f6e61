"""Turns a spool into a database."""

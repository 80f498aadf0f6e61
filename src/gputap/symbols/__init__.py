"""Turns addresses into functions, instructions and source lines."""

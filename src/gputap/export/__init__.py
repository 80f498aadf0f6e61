"""Writes traces in other tools' formats."""

FORMATS = ("pftrace", "csv", "otf2", "speedscope", "rocpd")

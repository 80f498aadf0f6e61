"""One question about a trace per module, answered with plain dataclasses."""

"""The collector: moves records from shared memory to spools, and those into databases."""

"""A GPU profiler that attaches to running programs and says why they are slow or stuck."""

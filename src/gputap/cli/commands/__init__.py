"""One module per command, with no logic of its own."""

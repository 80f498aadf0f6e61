"""The raw records of a recording on disk. The format is private to a release."""

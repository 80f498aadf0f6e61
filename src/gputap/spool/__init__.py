"""A recording on its way to a database. The format is private to a release."""

"""Names for addresses in CPU code, and the place of Python frames among them."""

"""C++ names as people write them."""

import functools


@functools.lru_cache(maxsize=1 << 16)
def demangle(name: str) -> str:
    """Any name that is not a mangled C++ one comes back as it is."""
    if not name.startswith("_Z") or "\0" in name:
        return name
    import pycxxfilt

    try:
        return str(pycxxfilt.demangle(name) or name)
    except ValueError:
        return name

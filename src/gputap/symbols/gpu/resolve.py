"""The one entry to both vendors' code objects."""

import io
from collections.abc import Collection

from elftools.elf.elffile import ELFFile

from gputap.symbols.gpu.amd_object import resolve_amd_object
from gputap.symbols.gpu.cubin import resolve_cubin
from gputap.symbols.gpu.places import Place, Resolved

_RESOLVERS = {"EM_CUDA": resolve_cubin, "EM_AMDGPU": resolve_amd_object}


class UnreadableCodeError(Exception):
    """The bytes are not a code object that can be read."""


def resolve(image: bytes, places: Collection[Place]) -> Resolved:
    """A place that lies in no function of `image` is left out of the answer."""
    try:
        elf = ELFFile(io.BytesIO(image))
        return _RESOLVERS[elf["e_machine"]](elf, image, places)
    except Exception as error:
        # The parsers raise whatever damaged bytes lead them to, and one bad object must not cost
        # the whole recording.
        raise UnreadableCodeError(f"{type(error).__name__}: {error}") from error

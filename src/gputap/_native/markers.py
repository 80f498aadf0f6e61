"""gputap.h, from Python (native/markers)."""

import ctypes
from ctypes import c_char_p, c_int, c_uint64, c_void_p

from gputap import _native

# These calls are too short to be worth giving up the GIL.
_library = ctypes.PyDLL(str(_native.library_path("markers")))
_library.gputap_markers_slot.restype = c_void_p

hooks = c_void_p.from_address(_library.gputap_markers_slot())
"""False until an agent has come."""

start = _library.gputap_markers_start
start.restype, start.argtypes = c_uint64, (c_char_p, c_int)
end = _library.gputap_markers_end
end.restype, end.argtypes = None, (c_uint64,)
mark = _library.gputap_markers_mark
mark.restype, mark.argtypes = None, (c_char_p, c_int)
name_thread = _library.gputap_markers_name_thread
name_thread.restype, name_thread.argtypes = None, (c_char_p,)

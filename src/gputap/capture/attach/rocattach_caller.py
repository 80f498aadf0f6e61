"""usage: rocattach_caller.py LIBRARY PID   Calls AMD's attach library, which may crash or hang.

The back end ends the attach from inside the process, when its recording ends.
"""

import ctypes
import sys

if __name__ == "__main__":
    sys.exit(ctypes.CDLL(sys.argv[1]).rocattach_attach(int(sys.argv[2])))

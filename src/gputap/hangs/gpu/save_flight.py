"""usage: save_flight SPOOL FOLDER   Saves a flight recorder's window while it keeps recording."""

import sys
from pathlib import Path

from gputap.capture.collect.finishing import finish_spools
from gputap.errors import GputapError
from gputap.spool.folder import Spool

if __name__ == "__main__":
    try:
        for path in finish_spools([Spool(Path(sys.argv[1])).copy_to(Path(sys.argv[2]))]):
            print(f"gputap: wrote {path}")
    except (GputapError, OSError) as error:
        sys.exit(f"gputap: the flight recording was not saved: {error}")

import sys

from gputap.cli.main import main

sys.exit(main())

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "tests" / "tools"
FIXTURES = ROOT / "tests" / "fixtures"
CORPUS = Path(os.environ.get("GPUTAP_CORPUS") or ROOT.parent / "shared" / "corpus")
RECORDINGS = Path(os.environ.get("GPUTAP_RECORDINGS") or CORPUS.parent / "recordings")
# What tests/NAME/CMakeLists.txt builds is in BUILT / NAME.
BUILT = Path(os.environ.get("GPUTAP_BUILD_DIR") or ROOT / "build" / "dev") / "tests"

"""These tests share the library's cases and samples."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "library"))

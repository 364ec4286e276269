"""Checks each #include against the table of folders in docs/architecture.md."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def faults(root: Path) -> list[str]:
    rows = re.findall(
        r"^\| `([\w/]+)/` \|.*\|(.*)\|$", (root / "docs/architecture.md").read_text(), re.MULTILINE
    )
    allowed = {root / folder: set(re.findall(r"\w+", names)) for folder, names in rows}
    layers = {folder.name for folder in allowed} | {"llvm", "td", "tests", "compiler", ".."}
    found = [
        f"{path} is not in the table" for path in root.glob("compiler/*") if path not in allowed
    ]
    for folder, names in allowed.items():
        for path in sorted(folder.rglob("*.[ch]")):
            for layer in re.findall(
                r'^#include ["<]([\w.]+)(?:-c)?/', path.read_text(), re.MULTILINE
            ):
                if layer in layers - names - {folder.name}:
                    found.append(f"{path} includes {layer}, which {folder.name} may not")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or None)

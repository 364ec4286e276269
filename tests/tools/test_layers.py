"""scripts/check_layers.py, which `make lint` runs."""

import re
import sys

from support import ROOT, run


def test_the_check_of_layers_can_fail(td):
    td.write((ROOT / "docs/architecture.md").read_text(), "docs/architecture.md")
    td.write((ROOT / "scripts/check_layers.py").read_text(), "scripts/check_layers.py")
    td.write(
        '#include "base/vec.h"\n#include <llvm-c/Core.h>\n#include "driver/driver.h"\n',
        "compiler/ir/a.c",
    )
    done = run(td.folder, sys.executable, "scripts/check_layers.py", status=1)
    assert re.findall(r"includes (\w+)", done.stderr) == ["llvm", "driver"]

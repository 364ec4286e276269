"""Compiles a program and a model at their usual size and at ten times that: `make bench-growth`."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TDC = os.environ.get("TDC", str(ROOT / "build" / "tdc"))


def program(count: int) -> str:
    """Statements that all differ, so that no kernel can serve twice."""
    steps = [
        "let x = tanh(x * {k}.5 + roll(x, {k}, axis=0))",
        "let x = x - mean(x * {k}.25, axis=0)",
        "let x = where(x > {k}, x, cumsum(x, axis=1) / {k})",
        "let x = x / (sum(x * x, axis=1, keepdims=true) + {k})",
    ]
    body = "\n".join(steps[k % len(steps)].format(k=k + 1) for k in range(count))
    return f"fn main() {{\nlet x = rand([64, 64])\n{body}\nx\n}}"


def model(layers: int) -> str:
    """GPT-2, narrow so that running it costs little."""
    return f"""import nn
from "{ROOT}/examples/gpt2/gpt2.td" import Attention, Block, Dense, Gpt2, Mlp, all_logits, new_cache
fn dense(i, o) {{ Dense(rand([i, o]), rand([o])) }}
fn norm() {{ nn.LayerNorm(rand([64]), rand([64])) }}
fn main() {{
  let blocks = [Block(norm(), Attention(dense(64, 192), dense(64, 64)),
                      norm(), Mlp(dense(64, 256), dense(256, 64))) for _ in range({layers})]
  let model = Gpt2(nn.init_embedding(99, 64), nn.init_embedding(32, 64), blocks, norm())
  var cache = new_cache(model, 4, 32)
  all_logits(model, cache, arange(16))
}}"""


def measure(source: str) -> tuple[float, float]:
    """The seconds that compiling takes, and the process's peak in MB."""
    with tempfile.NamedTemporaryFile("w", suffix=".td") as file:
        file.write(source)
        file.flush()
        command = [TDC, "bench", file.name, "--json", "--seconds", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            report = json.loads(process.stdout.read())
            peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return report["compile_ms"] / 1000, peak / 1000


if __name__ == "__main__":
    for name, make, usual in [("statements", program, 100), ("GPT-2 layers", model, 12)]:
        (time, peak), (long_time, long_peak) = (measure(make(n)) for n in (usual, 10 * usual))
        print(
            f"{usual} and {10 * usual} {name}: {time:.2f} s and {long_time:.2f} s "
            f"({long_time / time:.1f} times), {peak:.0f} MB and {long_peak:.0f} MB "
            f"({long_peak / peak:.1f} times)"
        )

"""Writes text with GPT-2, and then checks tdc's results against `transformers`.

make gpt2 ARGS='--prompt "Once upon a time" --top-k 1'
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Iterator
from pathlib import Path

import tdc

HERE = Path(__file__).resolve().parent
TDC = os.environ.get("TDC", str(HERE.parents[1] / "build" / "tdc"))
NAME = "openai-community/gpt2"


class Gpt2:
    """The model, over a mapped checkpoint, and its cache."""

    def __init__(self, checkpoint: Path, heads: int, room: int) -> None:
        # Without the disk cache, so that the time shown is that of compiling.
        self.module = tdc.load(HERE / "gpt2.td", cache=False)
        self.weights = tdc.map_file(checkpoint)
        self.cache = self.module.new_cache(self.weights, heads, room)

    def compile_for(self, prompt: list[int]) -> None:
        self.module.read_prompt.prepare(self.weights, self.cache, array("q", prompt))
        self.module.read_token.prepare(self.weights, self.cache, 0, 0)
        self.module.choose.prepare(array("f", [0] * self.weights["wte.weight"].shape[0]), 1, 1.0)

    def generate(
        self, prompt: list[int], count: int, top_k: int = 1, temperature: float = 1.0
    ) -> Iterator[int]:
        logits = self.module.read_prompt(self.weights, self.cache, array("q", prompt))
        for position in range(len(prompt), len(prompt) + count):
            token = int(self.module.choose(logits, top_k, temperature))
            yield token
            logits = self.module.read_token(self.weights, self.cache, token, position)


def generate_in_c(
    checkpoint: Path, layers: int, heads: int, prompt: list[int], count: int
) -> list[int]:
    """Compiles the model to a library and host.c to a program, and runs that."""
    with tempfile.TemporaryDirectory() as folder:
        for command in (
            [
                TDC,
                "compile",
                HERE / "gpt2.td",
                f"--size=L={layers}",
                "--cpu=native",
                "-o",
                "libgpt2.so",
            ],
            ["cc", HERE / "host.c", "-I.", "-L.", "-lgpt2", "-Wl,-rpath,$ORIGIN", "-o", "host"],
        ):
            subprocess.run([str(word) for word in command], cwd=folder, check=True)
        call = [f"{folder}/host", checkpoint, heads, count, *prompt]
        return [int(line) for line in subprocess.check_output(list(map(str, call))).split()]


def fetch(*names: str) -> list[Path]:
    """In a process of its own, so that the hub's client does not count in this one's memory."""
    script = (
        "import sys, huggingface_hub as hub\n"
        "for name in sys.argv[2:]: print(hub.hf_hub_download(sys.argv[1], name))"
    )
    found = subprocess.check_output([sys.executable, "-c", script, NAME, *names], text=True)
    return [Path(line) for line in found.splitlines()]


def report(holds: bool, text: str) -> bool:
    print("ok    " if holds else "FAILED", text, flush=True)
    return holds


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def check_memory(model: Gpt2, before: float) -> bool:
    """`before` is what Python and the tokenizer took."""
    # The checkpoint also holds each layer's causal mask, which is not read.
    used = [x for key, x in model.weights.items() if not key.endswith(".attn.bias")]
    weights, cache = (
        4 * sum(math.prod(x.shape) for x in tensors) / 1e6
        for tensors in (used, [x for layer in model.cache for x in layer])
    )
    peak = peak_megabytes()
    return report(
        peak - before < 1.2 * weights + cache,
        f"the process grew from {before:.0f} MB to {peak:.0f},"
        f" for {weights:.0f} of weights and {cache:.0f} of cache",
    )


def check_against_transformers(model: Gpt2, prompt: list[int], greedy: list[int]) -> bool:
    import numpy as np
    import torch
    from transformers import GPT2LMHeadModel

    theirs = GPT2LMHeadModel.from_pretrained(NAME).eval()
    text = prompt + greedy
    with torch.no_grad():
        wanted = theirs(torch.tensor([text])).logits[0].numpy()
    got = model.module.all_logits(model.weights, model.cache, array("q", text)).numpy()
    error = np.max(np.abs(got - wanted).max(axis=1) / np.ptp(wanted, axis=1))
    is_same = wanted[len(prompt) - 1 : -1].argmax(axis=1).tolist() == greedy
    return report(error < 1e-4, f"logits differ by {error:.1e} of their range") & report(
        is_same, "transformers writes the same greedy text"
    )


def main() -> int:
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description="Writes text with GPT-2.")
    parser.add_argument("--prompt", default="The quickest way to learn a language is")
    parser.add_argument("--tokens", type=int, default=48, help="how many to write (48)")
    parser.add_argument("--top-k", type=int, default=40, help="1 is greedy (40)")
    parser.add_argument("--temperature", type=float, default=0.8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print(f"Fetching {NAME}", flush=True)
    checkpoint, vocabulary, settings = fetch("model.safetensors", "tokenizer.json", "config.json")
    config = json.loads(settings.read_text())
    tokenizer = Tokenizer.from_file(str(vocabulary))
    prompt = tokenizer.encode(options.prompt).ids or [config["bos_token_id"]]
    if not 0 < options.tokens <= config["n_positions"] - len(prompt):
        parser.error(
            f"--tokens must be from 1 to {config['n_positions'] - len(prompt)} after this prompt"
        )

    start, before = time.perf_counter(), peak_megabytes()
    model = Gpt2(checkpoint, config["n_head"], len(prompt) + options.tokens)
    model.compile_for(prompt)
    print(f"Compiled in {time.perf_counter() - start:.2f} s\n\n{options.prompt}", end="")
    tdc.manual_seed(options.seed)
    start, written, shown = time.perf_counter(), [], 0
    for token in model.generate(prompt, options.tokens, options.top_k, options.temperature):
        written.append(token)
        # A character may span tokens, so what is still incomplete waits.
        text = tokenizer.decode(written).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[shown:], end="", flush=True)
        shown = len(text)
    print(f"\n\n{options.tokens / (time.perf_counter() - start):.0f} tokens a second")

    greedy = list(model.generate(prompt, options.tokens))
    in_c = generate_in_c(checkpoint, config["n_layer"], config["n_head"], prompt, options.tokens)
    checks = [
        report(model.module.read_token.compile_count == 1, "one compilation served every position"),
        check_memory(model, before),
        report(in_c == greedy, "the compiled library writes the same greedy text from C"),
        check_against_transformers(model, prompt, greedy),
    ]
    return 0 if all(checks) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except tdc.Error as error:
        sys.exit(str(error))

"""Times GPT-2, ResNet-18 and the suite's gradients. See docs/performance.md for the method.

Each cell is timed in a process of its own, which is this script with the runner and the work.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import tdc
from peer import Call, fair_environment, sample_times
from table import Table, figure
from workloads import FOLDER, Array, named, workloads

GPT2, RESNET = "openai-community/gpt2", "timm/resnet18.a1_in1k"
HEADS, PROMPT, CONTEXT = 12, 256, 64  # A token is generated after CONTEXT others.
WORKS = ["gpt2 token", "gpt2 prompt", "resnet18 1", "resnet18 16"]
RUNNERS = ["tdc", "torch", "onnxruntime"]


def model_input(work: str) -> Array:
    rng, (model, size) = np.random.default_rng(0), work.split()
    if model == "gpt2":
        return rng.integers(0, 50_000, PROMPT if size == "prompt" else CONTEXT + 1)
    return rng.standard_normal((int(size), 3, 224, 224), np.float32)


def tdc_call(work: str, x: Array) -> Call:
    examples = FOLDER.parent / "examples"
    if work.startswith("resnet"):
        net = tdc.map_file(hf_hub_download(RESNET, "model.safetensors"))
        classify = tdc.load(examples / "resnet" / "resnet.td").classify
        return lambda: classify(net, x)
    module = tdc.load(examples / "gpt2" / "gpt2.td")
    model = tdc.map_file(hf_hub_download(GPT2, "model.safetensors"))
    cache = module.new_cache(model, HEADS, len(x))
    if work == "gpt2 prompt":
        return lambda: module.read_prompt(model, cache, x)
    module.read_prompt(model, cache, x[:-1])
    return lambda: module.read_token(model, cache, int(x[-1]), CONTEXT)


def torch_module(work: str) -> Any:
    """GPT-2 gives the last token's logits alone, as tdc's does."""
    import timm
    import torch
    import transformers

    torch.set_grad_enabled(False)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    if work.startswith("resnet"):
        return timm.create_model(f"hf_hub:{RESNET}", pretrained=True).eval()
    transformers.logging.disable_progress_bar()
    module = torch.nn.Module()
    model = module.model = transformers.GPT2LMHeadModel.from_pretrained(GPT2).eval()
    module.forward = lambda x, **options: model(x[None], logits_to_keep=1, **options).logits[0, 0]
    return module


def torch_call(work: str, x: Array) -> Call:
    import torch

    module, tensor = torch_module(work), torch.from_numpy(x)
    if work != "gpt2 token":
        return lambda: module(tensor)
    cache = module.model(tensor[None, :-1]).past_key_values

    def step() -> object:
        logits = module(tensor[-1:], past_key_values=cache)
        cache.crop(-1)
        return logits

    return step


def onnxruntime_call(work: str, x: Array) -> Call:
    import onnxruntime
    import torch

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = f"{folder}/model.onnx"
        torch.onnx.export(torch_module(work), (torch.from_numpy(x),), path, verbose=False)
        session = onnxruntime.InferenceSession(path, options)
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)[0]


def median_ms(call: Call, seconds: float) -> float:
    call()
    return 1000 * statistics.median(sample_times(call, seconds, 1, 5))


def time_cell(runner: str, work: str, folder: Path, seconds: float) -> None:
    call = globals()[f"{runner}_call"](work, model_input(work))
    np.savez(folder / runner, logits=np.asarray(call()), ms=median_ms(call, seconds))


def time_row(work: str, options: argparse.Namespace) -> dict[str, float]:
    # Exporting the key-value cache to ONNX takes tools beyond PyTorch's own.
    runners = RUNNERS[:2] if work == "gpt2 token" else RUNNERS
    times: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        for runner in runners * options.rounds:
            command = [sys.executable, __file__, "--cell", runner, work, folder]
            done = subprocess.run(
                [*command, f"--seconds={options.seconds}"],
                env=fair_environment(),
                capture_output=True,
                text=True,
            )
            if done.returncode:
                sys.exit(f"{done.stderr}\nerror: {runner} failed on {work}")
            cell, own = (np.load(f"{folder}/{name}.npz") for name in (runner, "tdc"))
            if not np.abs(cell["logits"] - own["logits"]).max() < 1e-4 * np.ptp(own["logits"]):
                sys.exit(f"error: {runner} and tdc disagree on {work}")
            times[runner] = min(float(cell["ms"]), times.get(runner, np.inf))
    return times


def reading_ms(seconds: float) -> float:
    """The quickest that NumPy or tdc reads as many bytes as GPT-2 does for a token."""
    weights = tdc.map_file(hf_hub_download(GPT2, "model.safetensors"))
    unread = (".attn.bias", "wpe.weight")
    count = sum(np.prod(x.shape) for key, x in weights.items() if not key.endswith(unread))
    rows = np.ones((count // 4096, 4096), np.float32)
    sums = tdc.compile("fn sums(x: f32[M, N]) { sum(x, axis=1) }").sums
    return min(median_ms(lambda: rows @ rows[0], seconds), median_ms(lambda: sums(rows), seconds))


def time_gradients(seconds: float) -> None:
    table = Table(["gradient", "forward", "forward and backward", "ratio"])
    forwards, gradients = (tdc.load(FOLDER / f"{name}.td") for name in ("workloads", "gradients"))
    for workload in named(["mlp", "conv2d", "attention"], workloads()):
        rng, name = np.random.default_rng(0), workload.name
        inputs = [x.generate(rng) for x in workload.inputs.values()]
        calls = [
            (forwards[name], inputs),
            (gradients[f"{name}_gradient"], [*inputs, forwards[name](*inputs)]),
        ]
        # They take turns, so that both meet the same machine.
        turns = [[median_ms(lambda: f(*x), seconds / 8) for f, x in calls] for _ in range(8)]  # noqa: B023
        forward, both = np.median(turns, axis=0)
        table.add([name, *map(figure, (forward, both, both / forward))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--seconds", type=float, default=2, help="time spent sampling each cell (2)")
    add("--rounds", type=int, default=1, metavar="N", help="take turns N times; keep each best")
    add("--threads", type=int, default=2, help="processors that everything is pinned to (2)")
    add("--cell", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cell:
        runner, work, folder = options.cell
        return time_cell(runner, work, Path(folder), options.seconds)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    table, rows = Table(["model", *RUNNERS, *(f"{peer} / tdc" for peer in RUNNERS[1:])]), {}
    for work in WORKS:
        row = rows[work] = time_row(work, options)
        ratios = [row[peer] / row["tdc"] if peer in row else None for peer in RUNNERS[1:]]
        table.add([work, *map(figure, [*map(row.get, RUNNERS), *ratios])])
    least = reading_ms(options.seconds)
    share = least / rows["gpt2 token"]["tdc"]
    print(f"\nReading a token's weights takes {figure(least)} ms: {share:.0%} of tdc's time\n")
    return time_gradients(options.seconds)


if __name__ == "__main__":
    main()

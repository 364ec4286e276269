"""Times a training step beside PyTorch's DDP over Gloo. `make bench-dist` runs it on two ranks."""

import collections
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

import tdc

BATCH, COMPARED, ROUNDS, STEPS = 64, 5, 8, 10  # The batch is each rank's.
SHARE = "import dist\nfn share(x) { dist.broadcast(x) }"


def start_gloo() -> None:
    """The ranks meet through a file that rank 0 names, and talk over loopback."""
    number = tdc.compile(SHARE).share(np.array([time.time_ns()])).numpy()[0]
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group(
        "gloo",
        init_method=Path(tempfile.gettempdir(), f"tdc-bench-{number}").as_uri(),
        rank=tdc.dist.rank(),
        world_size=tdc.dist.world_size(),
    )


def steps() -> dict[str, Callable[[], float]]:
    """Both start from the same weights, and give this rank's loss."""
    torch.manual_seed(0)
    layers = collections.OrderedDict(
        first=nn.Linear(784, 1024),
        relu1=nn.ReLU(),
        second=nn.Linear(1024, 1024),
        relu2=nn.ReLU(),
        last=nn.Linear(1024, 10),
    )
    model = nn.Sequential(layers)
    module = tdc.load(Path(__file__).with_suffix(".td"))
    net, state = module.start(model.state_dict())
    torch.manual_seed(1 + tdc.dist.rank())
    x, labels = torch.randn(BATCH, 784), torch.randint(10, [BATCH])
    ddp = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimiser = torch.optim.Adam(ddp.parameters(), fused=True)

    def torch_step() -> float:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(ddp(x), labels)
        loss.backward()
        optimiser.step()
        return float(loss.item())

    return {"tdc": lambda: float(module.step(net, state, x, labels)), "DDP": torch_step}


def main() -> int:
    torch.set_num_threads(tdc.threads())
    start_gloo()
    runners = steps()
    losses = [[step() for _ in range(COMPARED)] for step in runners.values()]
    is_right = np.allclose(losses[0], losses[1], rtol=1e-3)
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(ROUNDS):
        for name, step in runners.items():
            for _ in range(STEPS):
                begin = time.perf_counter()
                step()
                times[name].append(time.perf_counter() - begin)
    ours, theirs = (1e3 * statistics.median(times[name]) for name in runners)
    if tdc.dist.rank() == 0:
        print(
            f"training step on {tdc.dist.world_size()} ranks: tdc {ours:.2f} ms, DDP over Gloo "
            f"{theirs:.2f} ms, DDP / tdc {theirs / ours:.2f}{'' if is_right else ' FAILED'}"
        )
    torch.distributed.destroy_process_group()
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())

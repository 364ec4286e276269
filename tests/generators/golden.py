"""The cases of golden.json: each call as td source, and the check of what it drew."""

import json
import zlib
from pathlib import Path

import numpy as np

GOLDEN = json.loads((Path(__file__).parent / "golden.json").read_text())


def expression(call, generator):
    name, dtype, n, args = call["fn"], call["dtype"], call["n"], call["args"]
    rest = f"generator={generator})"

    def repeated(key):
        return f"tensor({args[key]}, dtype={dtype})[arange({n}) % {len(args[key])}]"

    if name == "bernoulli_tensor":
        return f"bernoulli({repeated('p')}, {rest}"
    if name == "dropout":
        return f"nn.dropout({repeated('x')}, {args['p']}, {rest}"
    if name == "multinomial":
        weights = args["weights"]
        rows = f"broadcast_to(tensor({weights}, dtype={dtype}), [{n}, {len(weights)}])"
        return f"flatten(multinomial({rows}, 1, {rest})"
    parameters = [args[key] for key in ("lo", "hi", "mean", "std", "rate", "p") if key in args]
    return f"{name}({''.join(f'{x}, ' for x in parameters)}{n}, dtype={dtype}, {rest}"


def check_values(got, want, call):
    assert got.shape == (call["n"],)
    if isinstance(want, dict):
        if "crc32" in want and not call.get("tol"):
            assert f"{zlib.crc32(got.tobytes()):08x}" == want["crc32"]
        got, want = got[want["at"]], want["is"]
    want = np.array([int(x) if isinstance(x, str) else x for x in want], got.dtype)
    if tolerance := call.get("tol"):
        assert np.all(abs(got - want) <= tolerance * np.maximum(1, abs(want)))
    else:
        assert got.tobytes() == want.tobytes()

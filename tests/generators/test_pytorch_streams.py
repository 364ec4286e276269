"""The CPU generator gives PyTorch's numbers, and ends in PyTorch's state."""

import base64
import json
import struct
import zlib

import numpy as np
import pytest
from golden import GOLDEN, check_values, expression
from record_pytorch import RECORD, draws

BATCHES = 6


def check_state(state, want):
    state = state.tobytes()
    assert len(state) == 5056
    assert struct.unpack_from("<iiQ", state, 8) == (want["left"], 1, want["next"])
    assert f"{zlib.crc32(state[:5016]):08x}" == want["crc32"]
    spare, has_spare = struct.unpack_from("<d8xi", state, 5024)
    assert has_spare == (want["spare"] is not None)
    assert spare == pytest.approx(want["spare"] or 0, rel=1e-14, abs=1e-14)
    assert not any(state[5016:5024] + state[5032:5040] + state[5044:])


# How a case starts from its seed, and the generator that it then uses. A `var` that a loop assigns
# hides its algorithm from the compiler, as a parameter does.
STARTS = {
    "default": ("manual_seed({})", "none"),
    "hidden": (
        'var g = Generator(0, algorithm="philox"); for _ in range(1) {{ g = Generator({}) }}',
        "g",
    ),
}


@pytest.mark.parametrize("batch", range(BATCHES))
@pytest.mark.parametrize("start", STARTS)
def test_golden_cases(td, start, batch):
    cases, (seeding, generator) = GOLDEN["cases"][batch::BATCHES], STARTS[start]
    lines = []
    for i, case in enumerate(cases):
        steps = [seeding.format(case["seed"])]
        if "start_state_base64" in case:
            state = np.frombuffer(base64.b64decode(case["start_state_base64"]), np.uint8)
            np.save(td.folder / f"{i}.npy", state)
            steps = [seeding.format(0), f'let state: u8[_] = load("{i}.npy")']
            steps.append(f"set_rng_state(state, generator={generator})")
        results = [expression(call, generator) for call in case["calls"]]
        results.append(f"get_rng_state(generator={generator})")
        lines.append(f"{{ {'; '.join(steps)}; ({', '.join(results)},) }}")
    results = td.run("import nn\nfn main() { (\n" + ",\n".join(lines) + ") }")
    for case, (*values, state) in zip(cases, results, strict=True):
        for got, want, call in zip(values, case["values"], case["calls"], strict=True):
            check_values(got, want, call)
        check_state(state, case["end_state"])


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_recorded_draws(td, dtype):
    recorded, names = json.loads(RECORD.read_text()), list(draws(dtype))
    body = ",\n".join(f"{{ manual_seed(3); (f64({name}), rand([])) }}" for name in names)
    flat = "fn flat(layer) { concat([flatten(x) for x in layer]) }"
    results = td.run(f"import nn\n{flat}\nfn main() {{ (\n{body}) }}")
    got = {
        name: zlib.crc32(values.tobytes() + following.tobytes())
        for name, (values, following) in zip(names, results, strict=True)
    }
    assert got == {name: recorded[name] for name in names}

"""Draws on a GPU follow PyTorch's CUDA stream, and the philox stream is the same as on the CPU."""

import struct

import numpy as np
import pytest
from cuda_reference import CudaGenerator
from golden import GOLDEN, check_values, expression


@pytest.mark.parametrize("case", GOLDEN["cuda_published"] + GOLDEN["cuda_derived"])
def test_golden_cases(gpu, case):
    if case["sms"]:
        gpu.require_simulator()
        gpu.env |= {"CUDASIM_SMS": str(case["sms"]), "CUDASIM_RACES": "0"}
        gpu.env["CUDASIM_SM_THREADS"] = str(case["threads_per_sm"])
    start = CudaGenerator(int(case["seed"]), 1, 256, case.get("start_offset", 0)).state()
    calls = [expression(call, "none") for call in case["calls"]]
    calls = [
        f"randperm({c['n']})" if c["fn"] == "randperm" else x
        for c, x in zip(case["calls"], calls, strict=True)
    ]
    source = f"""import nn
        fn main(start: u8[16] on cpu) {{
          set_rng_state(start, device=cuda)
          ({", ".join(calls)}, get_rng_state(device=cuda))
        }}"""
    *values, state = gpu.run(source, start=start)
    for got, want, call in zip(values, case["values"], case["calls"], strict=True):
        if "ones" in want:
            assert got.sum() == want["ones"]
        else:
            check_values(got, want, call)
    if "end_offset" in case:
        assert struct.unpack("<QQ", state)[1] == case["end_offset"]


N = 1500
P = np.linspace(0, 1, N, dtype=np.float32)
WEIGHTS = np.arange(1, 41, dtype=np.float32).reshape(4, 10)

# In td, in the NumPy model and in PyTorch, and the tolerance.
DRAWS = [
    ("rand([N], dtype=f16)", "rand(N, np.float16)", "rand(N, dtype=torch.float16, device=0)", 0),
    ("rand([N], dtype=f64)", "rand(N, np.float64)", "rand(N, dtype=torch.float64, device=0)", 0),
    ("uniform(-2, 3.5, [N])", "uniform(-2, 3.5, N)", "empty(N, device=0).uniform_(-2, 3.5)", 0),
    ("normal(1, 2, [N])", "normal(1, 2, N)", "empty(N, device=0).normal_(1, 2)", 1e-5),
    ("exponential(3, [N])", "exponential(3, N)", "empty(N, device=0).exponential_(3)", 1e-5),
    ("randint(-5, 2**40, [N])", "randint(-5, 2**40, N)", "randint(-5, 2**40, [N], device=0)", 0),
    ("bernoulli(0.3, [N])", "bernoulli(0.3, N)", "empty(N, device=0).bernoulli_(0.3)", 0),
    ("bernoulli(p)", "bernoulli_tensor(P)", "bernoulli(torch.tensor(P).cuda())", 0),
    ("nn.dropout(p, 0.25)", "dropout(P, 0.25)", "dropout(torch.tensor(P).cuda(), 0.25, True)", 0),
    ("randperm(N)", "randperm(N)", "randperm(N, device=0)", 0),
    (
        "multinomial(w, 3)",
        "multinomial(WEIGHTS, 3)",
        "multinomial(torch.tensor(WEIGHTS).cuda(), 3)",
        0,
    ),
    (
        "multinomial(w, 7, replacement=true)",
        "multinomial_with_replacement(WEIGHTS, 7)",
        "multinomial(torch.tensor(WEIGHTS).cuda(), 7, True)",
        0,
    ),
]


def drawn_by_td(gpu):
    body = ", ".join(draw[0] for draw in DRAWS)
    source = f"import nn\nfn main(p: f32[N], w: f32[R, C]) {{ manual_seed(9); ({body}) }}"
    return gpu.run(source, p=P, w=WEIGHTS)


def test_every_draw_against_the_model(gpu):
    gpu.require_simulator()
    gpu.env |= {"CUDASIM_SMS": "1", "CUDASIM_SM_THREADS": "256"}
    scope = globals() | {"model": CudaGenerator(9, 1, 256)}
    for got, (name, model, _, tolerance) in zip(drawn_by_td(gpu), DRAWS, strict=True):
        want = eval(f"model.{model}", scope)
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=name)


def test_every_draw_against_pytorch(gpu):
    if gpu.is_simulated:
        pytest.skip("it needs PyTorch on a real GPU")
    torch = pytest.importorskip("torch")
    torch.manual_seed(9)
    unlike = {}
    for got, (name, _, spelling, _) in zip(drawn_by_td(gpu), DRAWS, strict=True):
        want = eval(f"torch.{spelling}", globals() | {"torch": torch}).cpu().numpy()
        if not np.array_equal(got, want):
            unlike[name] = np.sum(got != want), got.ravel()[:4], want.ravel()[:4]
    assert not unlike, str(unlike)


def test_philox_gives_the_cpus_bits(gpu):
    source = """import nn
        fn main() {
          let g = Generator(5, algorithm="philox")
          (rand([999], generator=g), randn([999], generator=g), randn([99], dtype=f64, generator=g),
           exponential(2, [999], generator=g), randint(0, 77, [999], generator=g),
           randperm(99, generator=g), nn.dropout(ones([999]), 0.3, generator=g))
        }"""
    for got, want in zip(
        gpu.run(source), gpu.run(source, options=["--device", "cpu"]), strict=True
    ):
        assert got.tobytes() == want.tobytes()


def test_each_gpu_has_its_own_generator(gpu):
    gpu.require_two()
    source = """fn main() {
      manual_seed_all(4)
      let saved = get_rng_state_all()
      let first = (rand([3], device=cuda:1), rand([3], device=cuda:1), rand([3], device=cuda:0))
      set_rng_state_all(saved)
      (first, rand([3], device=cuda:1))
    }"""
    (one, two, other), again = gpu.run(source)
    assert one.tolist() == other.tolist() == again.tolist() != two.tolist()

"""Generators and the nine calls, from Python."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tdc

SOURCE = """
export fn plain() { rand([2]) }
export fn draw(g: Generator, n: i64 = 2) { rand([n], f64, generator=g) }
fn make(seed: i64) { (Generator(seed, algorithm="philox"), 1) }
fn untyped(things) { rand([], generator=things.g) }
"""
FIRST = np.float32([0.88226926, 0.91500396]).tolist()


@pytest.fixture(scope="module")
def module():
    return tdc.compile(SOURCE)


def test_the_default_generators(module):
    tdc.manual_seed(42)
    state = tdc.get_rng_state()
    assert (state.dtype, state.shape) == ("u8", (5056,))
    assert module.plain().tolist() == FIRST
    assert tdc.seed() == tdc.initial_seed() == tdc.initial_seed(device="cuda:3") != 42
    for form in state, state.numpy().tobytes(), np.repeat(state.numpy(), 2)[::2]:
        tdc.set_rng_state(form)
        tdc.manual_seed_all(-1)
        assert module.plain().tolist() == FIRST
    assert tdc.initial_seed(device=1) == 2**64 - 1
    assert tdc.seed_all() == tdc.initial_seed(device="cuda") != tdc.initial_seed() == 42


def test_the_states_of_gpus_are_kept():
    states = np.uint64([[5, 4], [6, 8]]).view(np.uint8)
    for form in states, list(states):
        tdc.manual_seed_all(1)
        tdc.set_rng_state_all(form)
        tdc.set_rng_state_all(tdc.get_rng_state_all())
        tdc.set_rng_state_all([])
        assert [tdc.initial_seed(device=gpu) for gpu in range(3)] == [5, 6, 1]
    np.testing.assert_array_equal(tdc.get_rng_state("cuda:1").numpy(), states[1])


def test_generators_pass_in_and_out(module):
    assert module.untyped({"g": tdc.Generator(42)}).item() == FIRST[0]
    made, _ = module.make(7)
    assert (type(made), made.algorithm, made.device) == (tdc.Generator, "philox", "cpu")
    first, second = module.draw(made).tolist(), module.draw(made).tolist()
    assert first != second
    assert module.draw(tdc.Generator(7, algorithm="philox")).tolist() == first
    tdc.manual_seed(7, generator=made)
    assert module.draw(made).tolist() == first
    assert repr(made) == "<tdc.Generator: philox on cpu, from the seed 7>"


@pytest.mark.parametrize("algorithm", ["torch", "philox"])
def test_a_copy_goes_on_by_itself(module, algorithm):
    g = tdc.Generator(3, algorithm=algorithm)
    module.draw(g)
    copies = [copy.deepcopy(g), pickle.loads(pickle.dumps(g))]
    assert [module.draw(x).tolist() for x in copies] == [module.draw(g).tolist()] * 2


@pytest.mark.parametrize("algorithm", ["torch", "philox"])
def test_threads_never_get_the_same_numbers(module, algorithm):
    g = tdc.Generator(3, algorithm=algorithm)
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda _: module.draw(g, 5000).numpy(), range(40)))
    assert np.unique(drawn).size == 40 * 5000


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: tdc.manual_seed(2**64), "a seed is an integer from"),
        (lambda: tdc.manual_seed(1.5), "a seed is an integer from"),
        (lambda: tdc.Generator(1, algorithm="pcg"), "must be"),
        (lambda: tdc.seed("cpu", tdc.Generator(1)), "not both"),
        (lambda: tdc.seed(generator=1), "must be a tdc.Generator"),
        (lambda: tdc.set_rng_state(bytes(5)), "has 5056 bytes, but this one has 5"),
        (lambda: tdc.set_rng_state(bytes(5056)), "not marked as seeded"),
        (lambda: tdc.set_rng_state(np.zeros(5056)), "must be u8"),
        (lambda: tdc.set_rng_state_all([bytes(16), bytes(3)]), "of one size"),
    ],
)
def test_a_mistake_changes_nothing(module, mistake, message):
    tdc.manual_seed(42)
    with pytest.raises(tdc.ArgumentError, match=message):
        mistake()
    assert module.plain().tolist() == FIRST


def test_a_loaded_library_uses_the_same_generators(td):
    td.cli("compile", td.write(SOURCE), "-o", "libdraws.so")
    library = tdc.load(td.folder / "libdraws.so")
    tdc.manual_seed(42)
    assert library.plain().tolist() == FIRST
    assert library.draw(tdc.Generator(0)).tolist() == [0.9700530018065531, 0.707819864399788]


def test_states_pass_to_and_from_pytorch():
    torch = pytest.importorskip("torch")
    module = tdc.compile("fn normals(n: i64) { randn([n]) }")
    torch.manual_seed(5)
    torch.randn(3)  # This leaves a spare normal number.
    tdc.set_rng_state(torch.get_rng_state())
    assert module.normals(5).tolist() == torch.randn(5).tolist()
    module.normals(1001)
    torch.set_rng_state(torch.from_dlpack(tdc.get_rng_state()))
    assert module.normals(5).tolist() == torch.randn(5).tolist()
    assert tdc.get_rng_state().tolist() == torch.get_rng_state().tolist()

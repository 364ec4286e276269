"""With PyTorch, JAX and Numba, where they are installed: `make test-peers` installs them.

Each runs in a process of its own, since the order of imports matters and their threads would stay.
"""

import importlib.util

import pytest

# JAX and Numba each bring an LLVM of their own, and each of these makes it generate code.
WORK = {
    "torch": "import torch; assert (torch.ones(64, 64) @ torch.ones(64, 64)).sum() == 64**3",
    "jax": "import jax; assert jax.jit(lambda x: x * {n})(2.0) == 2 * {n}",
    "numba": "import numba; assert numba.njit(lambda x: x * {n})(2.0) == 2 * {n}",
    "tdc": "import tdc; assert tdc.compile('fn f(n: i64) {{ sum(ones([n])) }}').f({n}) == {n}",
}
PRELUDE = """
        import numpy as np, pytest, tdc
        module = tdc.compile('''
        struct Linear[O, I] { weight: f32[O, I], bias: f32[O] }
        fn same(x) { x }
        fn clear(inout x) { x *= 0 }
        fn forward(layers: list[Linear], x: f32[I]) { layers[0].weight @ x + layers[0].bias }
        ''')
        def refuses(function, x, words):
            with pytest.raises(tdc.ArgumentError, match="`x`.*" + words):
                function(x)
"""


def needs(name):
    missing = importlib.util.find_spec(name) is None
    return pytest.mark.skipif(missing, reason=f"{name} is not installed")


@pytest.mark.parametrize("tdc_first", [True, False])
@pytest.mark.parametrize("peer", [pytest.param(p, marks=needs(p)) for p in WORK if p != "tdc"])
def test_either_may_be_imported_first(script, peer, tdc_first):
    order = ["tdc", peer] if tdc_first else [peer, "tdc"]
    lines = [WORK[name].format(n=n) for n, name in enumerate(2 * order, 2)]
    assert script("\n".join([*lines, "print('done')"])) == "done\n"


@needs("torch")
@pytest.mark.parametrize("has_c_exchange", [True, False])
def test_torch(script, has_c_exchange):
    code = f"""
        import torch
        if not {has_c_exchange}:
            torch.Tensor.__dlpack_c_exchange_api__ = None
        for dtype in torch.float32, torch.bfloat16, torch.int64, torch.bool:
            x = torch.arange(6).reshape(2, 3).to(dtype).T
            assert torch.equal(torch.from_dlpack(module.same(x)), x)
            assert torch.from_dlpack(tdc.Tensor(x)).data_ptr() == x.data_ptr()
            assert tdc.Tensor(x).dtype == tdc.dtype(dtype)
        assert module.same(torch.empty(0, 3)).shape == (0, 3)
        x = torch.ones(4)
        module.clear(x[::2])
        assert x.tolist() == [0, 1, 0, 1]

        net = torch.nn.Sequential(torch.nn.Linear(4, 3))
        for weights in net.state_dict(), dict(net.named_parameters()):
            assert torch.allclose(torch.from_dlpack(module.forward(weights, x)), net(x), atol=1e-6)
        bias = net[0].bias
        refuses(module.clear, bias, "read-only")
        refuses(module.clear, tdc.to(bias, "cpu"), "read-only")
        module.clear(bias.detach())
        assert not bias.any()

        refuses(module.same, torch.tensor([1j, 2j]).conj().imag, "negated")
        refuses(module.same, torch.tensor(1j).conj().imag, "negated")
        refuses(module.same, torch.tensor([1j]), "type")
        refuses(module.same, x.to_sparse(), "layout")
        refuses(module.same, x.to("meta"), "meta")
        assert tdc.device(x.device) == "cpu" and tdc.device(torch.device("cuda", 1)) == "cuda:1"
        assert torch.device(tdc.device("/gpu:1")) == torch.device("cuda:1")
        print("done")
    """
    assert script(PRELUDE + code) == "done\n"


@needs("jax")
def test_jax(script):
    code = """
        import jax, jax.numpy as jnp
        for dtype in jnp.float32, jnp.bfloat16, jnp.int32:
            x = jnp.arange(6, dtype=dtype).reshape(2, 3) * 2
            y = module.same(x)
            assert y.dtype == tdc.dtype(dtype)
            assert jnp.array_equal(jnp.from_dlpack(y), x) and jnp.array_equal(jnp.asarray(y), x)
            assert tdc.Tensor(x).numpy().ctypes.data == x.unsafe_buffer_pointer()
            refuses(module.clear, x, "read-only")
        x.delete()
        refuses(module.same, x, "deleted")
        assert tdc.device(jax.devices("cpu")[0]) == "cpu"
        print("done")
    """
    assert script(PRELUDE + code, JAX_PLATFORMS="cpu") == "done\n"

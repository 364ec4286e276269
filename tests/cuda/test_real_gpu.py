"""What the simulator cannot show: other libraries' tensors, and tensors of several gigabytes."""

import importlib.util

import numpy as np
import pytest

START = """
    import numpy as np, tdc
    m = tdc.compile('''
        fn add(a, b) { a + b }
        fn bump(inout a) { a += 1 }
    ''')
"""


@pytest.fixture(autouse=True)
def _needs_a_real_gpu(gpu):
    if gpu.is_simulated:
        pytest.skip("it needs a real GPU")


def require(library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"it needs {library}")


def test_pytorch_tensors_pass_both_ways_on_any_stream(script):
    require("torch")
    script(
        START,
        """
        import torch
        for stream in torch.cuda.default_stream(), torch.cuda.Stream():
            with torch.cuda.stream(stream):
                x = torch.ones(2048, 2048, device="cuda")
                for _ in range(20):
                    x = x @ torch.eye(2048, device="cuda") + 1  # Still running when tdc starts.
                y = torch.from_dlpack(m.add(x, x.T))
                assert y.is_cuda and (y == 42).all()
                m.bump(x)
                assert (x == 22).all()
        shared = tdc.Tensor(x)
        assert torch.from_dlpack(shared).data_ptr() == x.data_ptr()
        """,
    )


def test_cupy_arrays_pass_both_ways(script):
    require("cupy")
    script(
        START,
        """
        import cupy
        x = cupy.asarray(np.arange(12, dtype="f4").reshape(3, 4))
        y = cupy.from_dlpack(m.add(x, x))
        np.testing.assert_array_equal(y.get(), 2 * x.get())
        """,
    )


def test_offsets_beyond_32_bits(gpu):
    """The store keeps each tensor from being computed where it is read."""
    source = """fn main(at: i64[1]) {
      var x = (u8((i + j) % 251) for i < 70_000, j < 65_536)
      x[at[0], 5] = 255
      let flat = flatten(x)
      (sum(x), argmax(flat), sum(x, axis=1)[-1], max(x, axis=0)[5], sum(flat[1:] != flat[:-1]))
    }"""
    rows, columns = 70_000, 65_536
    totals = np.concatenate([[0], np.cumsum(np.arange(rows + columns) % 251)])
    by_row = totals[columns:-1] - totals[:rows]
    by_row[-1] += 255 - (rows - 1 + 5) % 251
    expected = by_row.sum(), (rows - 1) * columns + 5, by_row[-1], 255, rows * columns - 1
    np.testing.assert_array_equal(gpu.run(source, at=np.array([rows - 1])), expected)

"""Arrays going in, and tensors coming out, with NumPy and the standard library."""

import array
import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdc
from support import DTYPES


@pytest.fixture(scope="module")
def module():
    return tdc.compile("fn same(x) { x }\nfn clear(inout x) { x *= 0 }")


class Versioned:
    """An array that offers nothing but DLPack."""

    def __init__(self, x):
        self.x = x

    def __dlpack__(self, **options):
        return self.x.__dlpack__(**options)


class Unversioned(Versioned):
    def __dlpack__(self, stream=None):
        return self.x.__dlpack__()


@pytest.mark.parametrize("dtype", DTYPES.values())
def test_every_element_type_goes_both_ways(module, dtype):
    x = np.array([[0, 1, 2], [3, 0, 5]]).astype(dtype)
    y = module.same(x)
    assert (y.shape, y.ndim, y.dtype, y.device) == ((2, 3), 2, tdc.dtype(x.dtype), "cpu")
    assert_array_equal(y.numpy(), x, strict=True)
    assert np.shares_memory(tdc.Tensor(x).numpy(), x)
    assert not np.shares_memory(y.numpy(), x)
    assert tdc.Tensor(x[0, 1]).item() == 1


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, Versioned, tdc.Tensor])
def test_views_are_read_where_they_lie(module, wrap):
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    for view in x.T, x[::-1, 1::2], x[:0], x[1, 2, ...], np.broadcast_to(x[0], (3, 6)):
        assert_array_equal(module.same(wrap(view)).numpy(), view, strict=True)
        assert np.shares_memory(tdc.Tensor(wrap(view)).numpy(), x) == bool(view.size)
    module.clear(wrap(x[:, 1]))
    module.clear(wrap(x[0, 5, ...]))
    assert x[0].tolist() == [0, 0, 2, 3, 4, 0]


def test_buffers_need_no_numpy(script):
    assert script("""
        import array, sys, tdc
        x = array.array("d", [1, 2, 3])
        total = tdc.compile("fn f(inout x: f64[N]) { x *= 2; sum(x) }").f(x)
        print(total, x[2], tdc.Tensor(b"ab"), "numpy" in sys.modules)
    """).split() == ["12.0", "6.0", "[97,", "98]", "False"]


def test_what_may_be_immutable_is_not_written(module):
    x = np.ones(3, np.float32)
    frozen = np.broadcast_to(x, 3)
    assert module.same(Unversioned(x)).tolist() == [1, 1, 1]
    for argument in Unversioned(x), Versioned(frozen), tdc.Tensor(frozen), b"ab", x[0]:
        with pytest.raises(tdc.ArgumentError, match=r"`x`.*read-only"):
            module.clear(argument)
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.ones(2, np.complex64), "complex64"),
        (np.ones(2, np.uint16), "uint16"),
        (np.ones(2, ml_dtypes.float8_e4m3fn), "float8"),
        (np.array([None]), "object"),
        (np.ones(2, ">f4"), "order"),
        (np.ones(2, np.dtype(ml_dtypes.bfloat16).newbyteorder()), ">V2"),
        (np.zeros(3, "f4,u1")["f0"], "strides"),
        (np.frombuffer(bytes(9), np.float32, offset=1), "align"),
        (np.ones((1,) * 17, np.float32), "axes"),
        (array.array("H", [1]), "format `H`"),
        (Versioned(np.ones(2, np.complex64)), "type"),
        (Versioned(None), "__dlpack__"),
    ],
)
def test_what_td_cannot_read_is_refused(module, x, words):
    with pytest.raises(tdc.ArgumentError, match=f"`x`.*{words}"):
        module.same(x)


def test_dlpack_export_follows_its_options(module):
    y = module.same(np.arange(3))
    assert y.__dlpack_device__() == (1, 0)
    assert '"dltensor"' in repr(y.__dlpack__())
    assert '"dltensor"' in repr(y.__dlpack__(max_version=(0, 8)))
    assert '"dltensor_versioned"' in repr(y.__dlpack__(max_version=(2, 0), dl_device=(1, 0)))
    assert np.shares_memory(np.from_dlpack(y), np.asarray(y))
    assert np.shares_memory(np.from_dlpack(Unversioned(y)), y.numpy())
    assert not np.shares_memory(np.from_dlpack(y, copy=True), y.numpy())
    assert not np.shares_memory(np.array(y), y.numpy())
    with pytest.raises(BufferError):
        y.__dlpack__(dl_device=(2, 0))
    frozen = tdc.Tensor(b"ab")
    assert not frozen.numpy().flags.writeable
    assert frozen.copy().numpy().flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        frozen.__dlpack__()


def test_a_scalar_acts_as_its_number(module):
    x, n = module.same(2.5), module.same(1)
    assert (float(x), int(x), bool(x), f"{x:.2f}", str(x)) == (2.5, 2, True, "2.50", "2.5")
    assert x == 2.5 and n < x <= 3 and n != 2 and "ab"[n] == "b"
    assert repr(x) == "tdc.Tensor(2.5, dtype=f32, device=cpu)"
    with pytest.raises(TypeError):
        "ab"[x]
    with pytest.raises(tdc.ArgumentError):
        module.same(np.ones(2)).item()


def test_tensors_can_be_pickled_and_copied(module):
    y = module.same(np.arange(3))
    for other in pickle.loads(pickle.dumps(y)), copy.deepcopy(y):
        assert type(other) is tdc.Tensor
        assert (other == y).all()
        assert not np.shares_memory(other, y)


def test_an_array_with_no_device_is_refused_with_the_best_reason(module):
    class Homeless(Versioned):
        def __dlpack_device__(self):
            raise TypeError("it has no device")

    class Deleted(Homeless):
        def __dlpack__(self, **options):
            raise RuntimeError("it has been deleted")

    for kind, reason in (Homeless, "no device"), (Deleted, "deleted"):
        with pytest.raises(tdc.ArgumentError, match=f"`x`.*{reason}"):
            module.same(kind(np.ones(2)))


def test_a_tensor_stays_where_it_is_or_says_why(module):
    y = module.same(np.arange(3))
    assert y.to("/cpu:0") is y
    with pytest.raises(tdc.Error, match="cuda:127"):
        y.to("cuda:127")
    with pytest.raises(tdc.ArgumentError, match="expected an array"):
        tdc.Tensor([1, 2])

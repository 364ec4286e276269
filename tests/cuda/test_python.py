"""GPU tensors in a Python host, and so in the C API beneath it."""

import importlib.util

import pytest

START = """
    import collections, dataclasses, os, pickle, threading
    import numpy as np
    import pytest
    import tdc
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    m = tdc.compile('''
        struct Model { w: f32[_, _], b: f32[_] }
        fn apply(model: Model, x: f32[M, N]) { x @ model.w + model.b }
        fn add(a, b) { a + b }
        fn total(a) { sum(a) }
        fn same(a) { a }
        fn bump(inout a) { a += 1 }
        fn swap(inout a, inout b) { let old = a; a = b; b = old }
        fn pick(a: f32[M, N], ids: i64[K]) { a[ids] }
        fn ramp(n: i64, d) { (cumsum(ones([n], device=d)), d) }
    ''')
    on_gpu = lambda array, index=0: tdc.Tensor(array).cuda(index)
    def equal(tensor, array): np.testing.assert_array_equal(tensor.cpu().numpy(), array)
"""

# An array of another library, over memory that the script has from the driver.
FOREIGN = """
    import ctypes
    from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
    import simulator

    class Managed(ctypes.Structure):
        _fields_ = [("data", c_uint64), ("kind", c_int32), ("index", c_int32), ("rank", c_int32),
                    ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16), ("shape", c_void_p),
                    ("strides", c_void_p), ("offset", c_uint64), ("context", c_void_p),
                    ("deleter", c_void_p)]

    api = ctypes.pythonapi
    api.PyCapsule_New.restype, api.PyCapsule_GetPointer.restype = ctypes.py_object, c_void_p

    def address_in(capsule):
        managed = api.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor")
        return c_uint64(Managed.from_address(managed).data)

    class Foreign:
        requires_grad, streams, NAME = False, [], b"dltensor"

        def __init__(self, address, whole, view):
            self.sizes = np.array([view.shape, np.array(view.strides) // view.itemsize])
            code = {"f": 2, "i": 0, "u": 1}[view.dtype.kind]
            self.managed = Managed(address.value, 2, 0, view.ndim, code, 8 * view.itemsize, 1,
                                   self.sizes[0].ctypes.data, self.sizes[1].ctypes.data,
                                   view.ctypes.data - whole.ctypes.data)

        def is_neg(self): return False
        def __dlpack_device__(self): return 2, 0
        def __dlpack__(self, stream):
            self.streams.append(stream)
            return api.PyCapsule_New(ctypes.byref(self.managed), self.NAME, None)

    simulator.enter()
"""


def test_a_model_moves_and_its_next_call_follows(script, gpu):
    gpu.require_two()
    script(
        START,
        """
        Model = collections.namedtuple("Model", "w b")
        model, expected = Model(x.T.copy(), x[:, 0].copy()), x @ x.T + x[:, 0]
        for device in ["cpu", "cuda:0", "cuda:1", "cpu", "cuda:1"]:
            model = tdc.to(model, device)
            y = m.apply(model, tdc.to(x, device))
            assert (type(model), model.w.device, y.device) == (Model, device, device)
            equal(y, expected)
        assert m.apply.compile_count == 2
        """,
    )


def test_a_mismatch_lists_each_arguments_device(script, gpu):
    gpu.require_two()
    script(
        START,
        """
        for b, name in (x[0, :3], "cpu"), (on_gpu(x[0, :3], 1), "cuda:1"):
            with pytest.raises(tdc.Error, match="devices differ") as caught:
                m.apply({"w": on_gpu(x.T), "b": b}, on_gpu(x))
            listing = f"the call has `model.w` on cuda:0, `model.b` on {name}, `x` on cuda:0"
            assert listing in str(caught.value), caught.value
        with pytest.raises(tdc.Error, match="devices differ"):
            m.same.into(on_gpu(x, 1), on_gpu(x))
        equal(m.add(on_gpu(x, 1), np.float32(2)), x + 2)
        """,
    )


def test_scalars_devices_and_conversions(script):
    script(
        START,
        """
        total = m.total(on_gpu(x))
        assert (total.device, total.shape, total.item(), str(total)) == ("cuda:0", (), 66, "66.0")
        equal(m.add(total, on_gpu(x)), x + 66)
        m.bump(total)
        assert total == 67 and on_gpu(np.array(2**63, np.uint64)).item() == 2**63
        ramp, device = m.ramp(3, tdc.device("cuda"))
        assert (ramp.tolist(), ramp.device, device) == ([1, 2, 3], "cuda:0", "cuda:0")
        again = pickle.loads(pickle.dumps(ramp))
        assert (again.tolist(), again.device) == ([1, 2, 3], "cuda:0")
        equal(tdc.Tensor(x.T).pin_memory().cuda().copy(), x.T)
        with pytest.raises(tdc.ArgumentError, match="call `cpu"):
            ramp.numpy()
        assert tdc.compile("fn f() { zeros([0]) }", device="cuda").f().device == "cuda:0"
        """,
    )


def test_inout_and_destinations(script):
    script(
        START,
        """
        a, b = on_gpu(x), on_gpu(-x)
        copy = m.same(a)
        m.bump(a)
        m.swap(a, b)
        equal(a, -x), equal(b, x + 1), equal(copy, x)
        m.add.into(copy, a, b)
        equal(copy, np.ones_like(x))
        with pytest.raises(tdc.ArgumentError, match="shares memory"):
            m.swap(a, a)
        """,
    )


def test_calls_neither_wait_nor_allocate_once_warm(script, gpu):
    gpu.require_simulator()
    script(START, "a = on_gpu(x)\nfor _ in range(50): a = m.add(a, a)", TD_CUDA_CACHE_MB="")
    events = gpu.journal()
    assert (len(events["launch"]), len(events["load"]), len(events["context"])) == (50, 1, 1)
    assert len(events["allocate"]) <= 4
    assert len(events["wait"]) <= 1  # Before the module's code is unloaded.


def test_the_host_survives_failures_and_keeps_no_memory(script, gpu):
    gpu.require_simulator()
    script(
        START,
        """
        for _ in range(2):
            with pytest.raises(tdc.Error, match="index 7 is out of range"):
                m.pick(on_gpu(x), on_gpu(np.array([0, 7])))
            equal(m.pick(on_gpu(x), on_gpu(np.array([2]))), x[[2]])
            with pytest.raises(tdc.Error, match="out of memory on `cuda:0`"):
                m.ramp(2**30, tdc.device("cuda"))
            for size in 5 << 20, 6 << 20, 7700 << 10:  # Each needs what the one before left cached.
                on_gpu(np.zeros(size, np.uint8))
        del m
        tdc.empty_cache()
        """,
        CUDASIM_MEMORY_MB="8",
        TD_CUDA_CACHE_MB="",
    )
    events = gpu.journal()
    assert events["free"][-1]["used"] <= 2048  # The thread's record of failures.
    assert len(events["unload"]) == len(events["load"])


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_strided_and_unaligned_views(script, gpu, dtype):
    gpu.require_simulator()
    script(
        START,
        FOREIGN,
        f"""
        whole = np.arange(120).astype("{dtype}").reshape(4, 5, 6)
        address = simulator.upload(whole)
        unaligned = whole.ravel()[1:119].reshape(2, 1, 59)
        for view in whole.transpose(2, 0, 1), whole[::-1, 1:, ::2], unaligned:
            equal(m.same(foreign := Foreign(address, whole, view)), view)
            equal(tdc.Tensor(foreign), view)
            m.bump(foreign)
            view += 1
            assert (simulator.download(address, whole) == whole).all()
        assert set(Foreign.streams) == {{1}}
        """,
    )


def test_streams(script, gpu):
    gpu.require_simulator()
    script(
        START,
        FOREIGN,
        """
        ours, theirs = simulator.new_stream(), simulator.new_stream()
        a = m.add(on_gpu(x), 1)  # Still queued on the default stream.
        tdc.set_stream(ours.value)
        assert tdc.stream() == ours.value
        b = m.add(a, kept := Foreign(simulator.upload(x, ours), x, x))
        assert Foreign.streams == [ours.value]

        # A consumer's stream sees the result, even if we reuse our memory before that has read it.
        capsule = m.add(b, 1).__dlpack__(stream=theirs.value)
        copy = simulator.allocate(x.nbytes)
        size = ctypes.c_size_t(x.nbytes)
        simulator.ok(simulator.cuda.cuMemcpyDtoDAsync_v2(copy, address_in(capsule), size, theirs))
        del capsule
        equal(m.add(b, 100), 2 * x + 101)
        assert (simulator.download(copy, x, theirs) == 2 * x + 2).all()

        simulator.enter(1)
        with pytest.raises(tdc.Error, match="not of the primary context of `cuda:0`"):
            tdc.set_stream(simulator.new_stream().value)
        tdc.set_stream(None)
        tdc.synchronize()
        """,
        TD_CUDA_CACHE_MB="",
    )


def test_a_failure_leaves_the_stream_as_it_was(script, gpu):
    gpu.require_simulator()
    script(
        """
        import pytest, simulator, tdc
        simulator.enter()
        ours = simulator.new_stream().value
        tdc.set_stream(ours)
        with pytest.raises(tdc.Error):
            tdc.device("abacus")
        assert tdc.stream() == ours
        """
    )


def test_threads_share_a_function(script):
    script(
        START,
        """
        totals = {}
        def work(n):
            a = on_gpu(x * n, n % tdc.gpu_count())
            for _ in range(20): a = m.add(a, 1)
            totals[n] = m.total(m.pick(a, on_gpu(np.array([0]), n % tdc.gpu_count()))).item()
        threads = [threading.Thread(target=work, args=[n]) for n in range(8)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        assert totals == {n: 6 * n + 80 for n in range(8)}
        """,
        TD_CUDA_CACHE_MB="",
    )


def test_a_forked_child_keeps_the_cpu(script):
    script(
        START,
        """
        a = m.add(on_gpu(x), 1)
        if os.fork() == 0:
            with pytest.raises(tdc.Error, match="forked after CUDA had started"):
                a.cpu()
            del a
            os._exit(int(m.total(x)))
        assert os.wait()[1] >> 8 == 66
        equal(a, x + 1)
        """,
    )


def test_pytorch_shares_memory_and_streams(script, gpu):
    if gpu.is_simulated or not importlib.util.find_spec("torch"):
        pytest.skip("it needs PyTorch on a real GPU")
    script(
        START,
        """
        import torch
        for stream in torch.cuda.default_stream(), torch.cuda.Stream():
            for is_shared in False, True:
                tdc.set_stream(stream if is_shared else None)
                with torch.cuda.stream(stream):
                    t = torch.ones(4096, 4096, device="cuda")
                    t = t @ t
                    m.bump(t[:, 1:])
                    assert (torch.from_dlpack(m.add(t, t))[:, 1:] == 8194).all()
        """,
    )

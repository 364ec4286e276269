"""The simulated GPU itself: each of its checks can fail, and it runs code that is not ours."""

import pytest

START = """
    import ctypes
    from ctypes import byref, c_size_t, c_uint64, c_void_p
    import numpy as np
    from simulator import *
    context = enter()
    ones = np.ones(64, np.uint32)
"""


@pytest.fixture(autouse=True)
def only_simulated(gpu):
    gpu.require_simulator()


def ptx(body):
    """A kernel where %own is the thread's word of `data`, and %near its word of shared memory."""
    return f"""
        .version 8.0
        .target sm_80
        .address_size 64
        .visible .entry k(.param .u64 data) {{
          .reg .pred %p; .reg .u32 %t, %x, %y, %near; .reg .u64 %base, %own;
          .shared .align 4 .b8 board[260];
          ld.param.u64 %base, [data]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 4, %base;
          mov.u32 %near, board; mad.lo.u32 %near, %t, 4, %near;
          {body}
          ret;
        }}""".encode()


SWAP = """st.shared.u32 [%near], %t; {} xor.b32 %x, %t, 32; mov.u32 %near, board;
          mad.lo.u32 %near, %x, 4, %near; ld.shared.u32 %x, [%near]; st.global.u32 [%own], %x;"""

# A kernel's faulty body, what the report says, and the driver's result.
FAULTS = {
    "past the end": ("ld.global.u32 %x, [%own+4];", "out of bounds: offset 256", 700),
    "before the start": ("st.global.u32 [%own+-4], %t;", "out of bounds: offset -4", 700),
    "past shared memory": ("st.shared.u32 [%near+8], %t;", "out of bounds", 700),
    "misaligned": ("ld.global.v2.u32 {%x, %y}, [%own];", "misaligned read of 8 bytes", 716),
    "unwritten shared memory": ("ld.shared.u32 %x, [%near];", "uninitialised shared", 719),
    "no barrier": (
        "st.shared.u32 [%near], 0; bar.sync 0;" + SWAP.format(""),
        "shared-memory race",
        719,
    ),
    "colliding writes": ("st.global.u32 [%base], %t;", "global-memory race", 719),
    "barriers that differ": (
        "setp.lt.u32 %p, %t, 32; @%p bra A; bar.sync 0; ret; A: bar.sync 0;",
        "divergent barrier",
        719,
    ),
    "a wrong mask": ("shfl.sync.bfly.b32 %x, %t, 1, 31, 15;", "wrong mask", 715),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported_late_and_sticks(script, name):
    body, report, result = FAULTS[name]
    done = script(
        START,
        f"""
        ok(launch(kernel({ptx(body)}, "k"), upload(ones)))
        print(cuda.cuCtxSynchronize(), cuda.cuMemAlloc_v2(byref(c_uint64()), c_size_t(4)))
        """,
        misuses_gpu=True,
    )
    assert done.stdout == f"{result} {result}\n"
    assert report in done.stderr
    assert "at PTX line" in done.stderr


def test_the_same_kernel_with_its_barrier_runs_and_is_counted(script, gpu):
    script(
        START,
        f"""
        data = upload(ones)
        ok(launch(kernel({ptx(SWAP.format("bar.sync 0;"))}, "k"), data))
        assert (download(data, ones) == np.arange(64) ^ 32).all()
        wide = upload(np.ones(512, np.uint32))
        code = {ptx("mad.wide.u32 %own, %t, 32, %base; ld.global.u32 %x, [%own];")}
        ok(launch(kernel(code, "k"), wide))
        """,
    )
    swap, sparse = gpu.journal()["launch"]
    assert (swap["store_bytes"], swap["store_sectors"], swap["shared_bytes"]) == (256, 8, 512)
    assert (sparse["load_used_bytes"], sparse["load_sectors"]) == (256, 64)


READER = f"reader = kernel({ptx('ld.global.u32 %x, [%own];')}, 'k')"

# What a host does wrong, what the report says, and the result.
MISUSES = {
    "unwritten memory": (
        "launch(reader, allocate(256)) or cuda.cuCtxSynchronize()",
        "uninitialised global memory",
        719,
    ),
    "another stream's unfinished copy": (
        "launch(reader, upload(ones, new_stream())) or cuda.cuStreamSynchronize(None)",
        "uninitialised global memory",
        719,
    ),
    "freeing under queued work": (
        "launch(reader, x := upload(ones)) or cuda.cuMemFree_v2(x) or cuda.cuCtxSynchronize()",
        "use after free",
        700,
    ),
    "another device's memory": (
        "(enter(1), x := upload(ones), cuda.cuCtxSynchronize(), cuda.cuCtxPopCurrent_v2(None))"
        " and launch(reader, x) or cuda.cuCtxSynchronize()",
        "cross-device access",
        700,
    ),
    "the host's memory": (
        "launch(reader, c_uint64(ones.ctypes.data)) or cuda.cuCtxSynchronize()",
        "neither device memory nor pinned",
        700,
    ),
    "another context's function": (
        "enter(1) and launch(reader, upload(ones))",
        "not loaded in",
        400,
    ),
    "no context": ("cuda.cuCtxPopCurrent_v2(None) or cuda.cuCtxSynchronize()", "no current", 201),
    "nothing to allocate": ("cuda.cuMemAlloc_v2(byref(c_uint64()), c_size_t(0))", "0 bytes", 1),
    "a copy past the end": ("write(allocate(255), ones)", "out of bounds", 1),
    "an empty grid": ("launch(reader, upload(ones), grid=(0, 1, 1))", "0 blocks along x", 1),
    "a tall grid": ("launch(reader, upload(ones), grid=(1, 65536, 1))", "65536 blocks along y", 1),
    "a large block": ("launch(reader, upload(ones), threads=1025)", "1025 threads", 1),
    "much shared memory": ("launch(reader, upload(ones), shared=49152)", "dynamic shared", 1),
    "code for a later GPU": (
        f"cuda.cuModuleLoadData(byref(c_void_p()), {ptx('').replace(b'sm_80', b'sm_100')})",
        "does not run on sm_90",
        209,
    ),
    "a forked child": (
        "(os := __import__('os')).fork() == 0 and os._exit(cuda.cuCtxSynchronize()) "
        "or os.wait()[1] >> 8",
        "forked after cuInit",
        3,
    ),
}


@pytest.mark.parametrize("name", MISUSES)
def test_a_misuse_of_the_driver_is_refused(script, name):
    action, report, result = MISUSES[name]
    done = script(START, READER, f"print({action})", misuses_gpu=True)
    assert done.stdout == f"{result}\n"
    assert report in done.stderr


def test_page_locked_memory_is_read_when_the_stream_gets_there(script):
    script(
        START,
        """
        host = c_void_p()
        ok(cuda.cuMemHostAlloc(byref(host), c_size_t(256), 0))
        pinned = np.ctypeslib.as_array(ctypes.cast(host, ctypes.POINTER(ctypes.c_uint32)), [64])
        pinned[:] = 1
        late, early = upload(pinned), upload(ones)
        pinned[:], ones[:] = 2, 2
        assert (download(late, ones)[0], download(early, ones)[0]) == (2, 1)
        """,
    )


def test_cublas_is_column_major_and_checks_leading_dimensions(script):
    done = script(
        START,
        """
        cublas, handle = ctypes.CDLL("libcublas.so.13"), c_void_p()
        ok(cublas.cublasCreate_v2(byref(handle)))
        a, b = np.arange(6, dtype="f4").reshape(2, 3), np.arange(12, dtype="f4").reshape(3, 4)
        c, none = allocate(32), ctypes.c_longlong(0)
        one, zero = byref(ctypes.c_float(1)), byref(ctypes.c_float(0))
        def multiply(leading):
            return cublas.cublasGemmStridedBatchedEx(
                handle, 0, 0, 2, 4, 3, one, upload(a.T.copy()), 0, leading, none,
                upload(b.T.copy()), 0, 3, none, zero, c, 0, 2, none, 1, 68, -1)
        assert (multiply(1), multiply(2)) == (7, 0)
        assert (download(c, np.empty((4, 2), "f4")).T == a @ b).all()
        """,
        misuses_gpu=True,
    )
    assert "leading dimension" in done.stderr


def test_it_runs_cubs_kernels(script, gpu, nvcc):
    nvcc("-ptx", "-arch=sm_80", gpu.root / "tests/cuda/cub_kernels.cu", "-o", "cub.ptx")
    script(
        START,
        """
        code = open("cub.ptx", "rb").read()
        x = np.random.default_rng(1).integers(-1000, 1000, (3, 512), np.int32)
        def run(name, x):
            data = upload(x)
            ok(launch(kernel(code, name), data, grid=(3, 1, 1), threads=128))
            return download(data, x)
        assert (run("reduce", x)[:, 0] == x.sum(1)).all()
        assert (run("scan", x) == x.cumsum(1)).all()
        assert (run("sort", np.float32(x) / 7) == np.sort(np.float32(x) / 7)).all()
        """,
    )

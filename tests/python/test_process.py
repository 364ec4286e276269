"""Living in a Python process: the GIL, signals, threads, fork, exit and memory."""

import contextlib
import ctypes
import gc
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tdc

# `spin` marks that it has started, and never ends.
PRELUDE = '''
        import array, os, signal, threading, time, tdc
        module = tdc.compile("""
        fn spin(inout started: i64[1], path: str) -> f64 {
            started[0] = 1
            save(path, started)
            var x = f64(0.5)
            while x < 2 { x = cos(x) }
            x
        }
        fn total(n: i64) -> i64 { sum(arange(n) % 7) }
        """)

        def spin(mark="mark.npy"):
            module.spin(array.array("q", [0]), mark)

        def wait_for(mark="mark.npy"):
            while not os.path.exists(mark):
                time.sleep(0.01)

        def spin_until_signal(number, mark="mark.npy"):
            send = lambda: (wait_for(mark), os.kill(os.getpid(), number))
            threading.Thread(target=send, daemon=True).start()
            spin(mark)

        signal.signal(signal.SIGINT, signal.default_int_handler)
'''


def test_ctrl_c_stops_a_call_while_other_threads_run(script):
    code = """
        try:
            spin_until_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print("stopped", module.total(8))
    """
    assert script(PRELUDE + code) == "stopped 21\n"


def test_ctrl_c_stops_a_histogram_of_many_pairs(script):
    code = """
        pairs = tdc.compile('''
        fn count(x: i64[N], path: str) {
            save(path, x[:1])
            var counts = zeros([64], dtype=i64)
            for i in range(N) { for j in range(N) { counts[(x[i] - x[j]) % 64] += 1 } }
            counts
        }''')
        spin = lambda mark: pairs.count(array.array("q", range(1_000_000)), mark)
        start = time.time()
        try:
            spin_until_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print("stopped", time.time() - start < 60)
    """
    assert script(PRELUDE + code) == "stopped True\n"


def test_a_handler_may_call_td_and_stops_the_call_only_by_raising(script):
    code = """
        def handler(number, frame):
            totals.append(int(module.total(len(totals) + 3)))
            if len(totals) == 3:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        totals = []
        signal.signal(signal.SIGALRM, handler)
        try:
            spin_until_signal(signal.SIGALRM)
        except TimeoutError:
            print(totals)
    """
    assert script(PRELUDE + code) == "[3, 6, 10]\n"


def test_python_can_exit_while_a_daemon_thread_computes(script):
    code = """
        threading.Thread(target=spin, daemon=True).start()
        wait_for()
        print("done")
    """
    assert script(PRELUDE + code) == "done\n"


def test_python_can_exit_while_a_daemon_thread_compiles(script):
    code = """
        def compile_for_ever():
            while True:
                tdc.compile("fn f(n: i64) { exp(ones([n, n]) @ ones([n, n])) }").f(3)
                started.set()
        started = threading.Event()
        threading.Thread(target=compile_for_ever, daemon=True).start()
        started.wait()
        time.sleep(0.01)
        print("done")
    """
    assert script(PRELUDE + code) == "done\n"


def test_a_child_forked_from_any_thread_computes_compiles_and_answers_ctrl_c(script):
    code = """
        def fork():
            if os.fork():
                print(os.wait()[1])
                return
            try:
                assert module.total(7_000_000) == 21_000_000
                assert tdc.compile("fn f(n: i64) { n + 1 }").f(1) == 2
                spin_until_signal(signal.SIGINT, f"{os.getpid()}.npy")
            except KeyboardInterrupt:
                os._exit(0)
            finally:
                os._exit(1)
        tdc.set_threads(3)
        module.total(7_000_000)
        fork()
        threading.Thread(target=fork).start()
    """
    assert script(PRELUDE + code) == "0\n0\n"


def test_eight_threads_share_a_function():
    f = tdc.compile("fn f(x: f32[N], i: i64) { sum(x) + x[i] }").f

    def work(n):
        x = np.ones(n, np.float32)
        for _ in range(200):
            assert f(x, 0) == n + 1
            with pytest.raises(tdc.Error, match=rf"\b{n + 5}\b"):
                f(x, n + 5)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [4**i for i in range(2, 10)]))


def test_the_thread_limit_can_be_set_and_restored():
    default = tdc.threads()
    tdc.set_threads(default + 1)
    assert tdc.threads() == default + 1
    tdc.set_threads(0)
    assert tdc.threads() == default


def test_each_thing_lives_as_long_as_what_needs_it():
    module = tdc.compile("fn f(x: f32[N]) { 2 * x }")
    f, x = module.f, np.ones(3, np.float32)
    alive = weakref.ref(module), weakref.ref(x)
    view = tdc.Tensor(x).numpy()
    del module, x
    assert [ref() is not None for ref in alive] == [False, True]
    y = f(view).numpy()
    del f, view
    assert alive[1]() is None
    assert y.tolist() == [2, 2, 2]


class MallocCounts(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


MALLINFO = ctypes.CFUNCTYPE(MallocCounts)(("mallinfo2", ctypes.CDLL(None)))


def test_calls_leak_nothing_whether_they_succeed_or_fail():
    module = tdc.compile("struct P[N] { a: f32[N], s: str }\nfn f(p: P, i: i64) { (p, [p.a[i]]) }")
    x = np.ones(3, np.float32)

    class Lender:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

    def exercise():
        for a in x, memoryview(x), Lender(), tdc.Tensor(x):
            p, _ = module.f({"a": a, "s": "text"}, i=1)
            module.f(p, 0)[0].a.numpy()
            tdc.Tensor(a).__dlpack__(max_version=(1, 0))
            tdc.Tensor(a).copy().__dlpack__()
            for wrong in (p, 7), ({"a": a, "s": {1}}, 0), ((a, a), 0), (p, 0, 0):
                with contextlib.suppress(tdc.Error):
                    module.f(*wrong)

    def measure():
        for _ in range(300):
            exercise()
        gc.collect()
        counts = [sys.getrefcount(o) for o in (x, tdc.Tensor, tdc.ArgumentError)]
        return counts, tracemalloc.get_traced_memory()[0], MALLINFO().in_use

    tracemalloc.start()
    try:
        measure()
        before, after = measure(), measure()
    finally:
        tracemalloc.stop()
    assert after[0] == before[0]
    # The least that one leaked block a round could come to is 300 * 16 bytes.
    assert after[1] - before[1] < 4800
    assert after[2] - before[2] < 4800

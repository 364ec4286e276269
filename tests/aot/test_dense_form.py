"""A library's functions on plain memory."""

import resource

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from toolchain import ERROR_ARGUMENT, ERROR_RUN, Library, compile_td, run_host

f32 = np.float32
SCALE = "export fn scale(x: f32[N], by: f32) -> f32[N] { x * by }\n"


def ramp(*shape, dtype=f32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def test_one_library_serves_all_sizes(td):
    library = Library(td, "export fn edges(x: u8[H, W], gain: f32) -> f32[H, W] { f32(x) * gain }")
    assert library.prototype("edges") == (
        "const uint8_t *x, float gain, int64_t H, int64_t W, float *out"
    )
    for height, width in [(0, 3), (1, 1), (3, 7), (300, 1001)]:
        x = ramp(height, width, dtype=np.int64).astype(np.uint8)
        room = np.full(x.size + 1, -1, f32)
        library.call("edges", x, f32(0.5), height, width, room)
        assert_array_equal(room, [*x.ravel() * 0.5, -1])


def test_sizes_follow_from_one_another(td):
    library = Library(
        td,
        """
export fn pairs(a: f32[2 * N + 1], b: f32[N, 3]) -> f32[N // 2, minimum(N, 2)] {
  (a[i] + b[i, j] for i < N // 2, j < minimum(N, 2))
}
export fn unnamed(x: f32[_, K]) -> f32[K] { sum(x, axis=0) }
export fn counted(n: i64, x: f32[n]) -> f32[n] { x + 1 }
export fn made(n: i32) -> i64[n] { arange(i64(n)) }
export fn inner(x: f32[N]) -> f32[N - 2] { x[1:-1] }
""",
    )
    assert library.prototype("pairs") == "const float *a, const float *b, int64_t N, float *out"
    assert "`out` receives f32[N - 2]." in library.header
    out = np.empty((2, 2), f32)
    library.call("pairs", ramp(11), ramp(5, 3), 5, out)
    assert_array_equal(out, [[0, 1], [4, 5]])
    assert library.prototype("unnamed") == (
        "const float *x, int64_t x_shape_0, int64_t K, float *out"
    )
    library.call("unnamed", ramp(2, 4), 2, 4, out)
    assert_array_equal(out.ravel(), [4, 6, 8, 10])
    assert library.prototype("counted") == "int64_t n, const float *x, float *out"
    library.call("counted", 4, ramp(4), out)
    assert_array_equal(out.ravel(), [1, 2, 3, 4])
    assert "`out` receives i64[n]." in library.header
    made = np.empty(3, np.int64)
    library.call("made", np.int32(3), made)
    assert_array_equal(made, [0, 1, 2])
    assert "overflows" in library.call("pairs", out, out, 2**62, out, status=ERROR_ARGUMENT)
    assert "out of range" in library.call("inner", ramp(1), 1, out, status=ERROR_RUN)


def test_every_element_type(td):
    values = {
        "bool": np.True_,
        "u8": np.uint8(200),
        "i8": np.int8(-100),
        "i16": np.int16(-30000),
        "i32": np.int32(-(2**31)),
        "i64": np.int64(-(2**62)),
        "u32": np.uint32(2**32 - 1),
        "u64": np.uint64(2**64 - 1),
        "f16": f32(0.1),
        "bf16": f32(0.1),
        "f32": f32(0.1),
        "f64": np.float64(0.1),
    }
    parameters = ", ".join(f"{name}_: {name}" for name in values)
    results = ", ".join(f"{name}_" for name in values)
    library = Library(td, f"export fn same({parameters}) {{ ({results}, f64(f16_)) }}")
    halves = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
    expected = [np.array(value, halves.get(name)) for name, value in values.items()]
    expected.append(np.array(np.float16(0.1), np.float64))
    outs = [np.zeros_like(x) for x in expected]
    library.call("same", *values.values(), *outs)
    assert [x.tobytes() for x in outs] == [x.tobytes() for x in expected]
    assert "float f16_, float bf16_" in library.prototype("same")
    assert "uint16_t *out_8" in library.prototype("same")


def test_results_that_are_not_built_where_they_go(td):
    library = Library(
        td,
        """
export fn several(x: f32[N]) { let y = x + 1; (y, (x, y), tensor([7.0, 8.0]), sum(x)) }
export fn swap(inout a: f32[N], inout b: f32[N], inout calls: i32) -> f32[N] {
  let old = a
  a = b
  b = old
  calls += 1
  old
}
""",
    )
    outs = [np.zeros(size, f32) for size in (3, 3, 3, 2, 1)]
    library.call("several", ramp(3), 3, *outs)
    assert [x.tolist() for x in outs] == [[1, 2, 3], [0, 1, 2], [1, 2, 3], [7, 8], [3]]
    assert library.prototype("swap") == "float *a, float *b, int32_t *calls, int64_t N, float *out"
    a, b, calls = ramp(3), ramp(3) + 5, np.array(41, np.int32)
    library.call("swap", a, b, calls, 3, outs[0])
    assert [x.tolist() for x in (a, b, calls, outs[0])] == [[5, 6, 7], [0, 1, 2], 42, [0, 1, 2]]


def test_results_are_built_in_the_callers_memory(td):
    library = Library(td, SCALE + "export fn outer_(x: f32[N]) -> f32[N, N] { outer(x, x) }")
    x, out = np.ones(4096, f32), np.zeros((4096, 4096), f32)
    out.fill(2)
    library.call("outer_", x, 64, out)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    library.call("outer_", x, 4096, out)
    # Even in huge pages, another 64 MB would take 32 faults.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 30
    assert out.min() == out.max() == 1


def test_bad_arguments_are_named_and_change_nothing(td):
    library = Library(
        td,
        SCALE
        + "export fn pick(x: f32[N], i: i64) -> f32 { x[i] }\n"
        + 'export fn greet(name: str) -> bool { name == "td" }',
    )
    x, out = ramp(8), np.zeros(8, f32)
    odd = np.zeros(64, np.uint8)[1:]
    for arguments, message in [
        ((None, f32(2), 8, out), "program.td:1:17: error: `x` is NULL"),
        ((x, f32(2), 8, None), "`out` is NULL"),
        ((x, f32(2), -1, out), "the size `N` of `x` is negative: -1"),
        ((x, f32(2), 2**62, out), "cannot exist"),
        ((odd, f32(2), 8, out), "`x` is not aligned for f32"),
        ((out, f32(2), 4, out[3:]), "`out` is written, but shares memory with `x`"),
    ]:
        assert message in library.call("scale", *arguments, status=ERROR_ARGUMENT)
    assert "`name` is NULL" in library.call("greet", None, out, status=ERROR_ARGUMENT)
    assert "index 8 is out of range" in library.call("pick", x, 8, 8, out, status=ERROR_RUN)
    assert not out.any()
    library.call("scale", None, f32(2), 0, None)
    library.call("scale", x, f32(2), 4, x[4:])
    assert_array_equal(x, [0, 1, 2, 3, 0, 2, 4, 6])
    answer = np.array(False)
    library.call("greet", b"td", answer)
    assert answer


def test_fixed_size_keeps_the_prototype_and_refuses_others(td):
    library = Library(td, "export fn rows(x: f32[M, N]) -> f32[M] { sum(x, axis=1) }", "--size=N=5")
    assert library.prototype("rows") == "const float *x, int64_t M, int64_t N, float *out"
    assert "N must be 5." in library.header
    out = np.empty(2, f32)
    library.call("rows", ramp(2, 5), 2, 5, out)
    assert_allclose(out, [10, 35])
    message = library.call("rows", ramp(2, 4), 2, 4, out, status=ERROR_ARGUMENT)
    assert "`N` is fixed at 5, but `x` makes it 4" in message


def test_functions_without_one(td):
    library = Library(
        td,
        """
struct Pair { a: f32, b: f32 }
export fn positive(x: f32[N]) -> f32[_] { x[x > 0] }
export fn total(p: Pair) -> f32 { p.a + p.b }
export fn pair() -> Pair { Pair(1, 2) }
""",
    )
    for name in ("positive", "total", "pair"):
        assert library.prototype(name) is None
        assert library.prototype(f"{name}_call")
    assert library.header.count("It has no dense form") == 3


def test_eight_threads_call_one_function(td):
    compile_td(td, SCALE, "libmy.a")
    host = """
#include "my.h"
#include <pthread.h>
enum { N = 100000 };
static float x[N], outs[8][N];
static void *work(void *data) {
    float *out = data, by = (float)((out - outs[0]) / N);
    for (int turn = 0; turn < 50; turn++) {
        REQUIRE(my_scale(x, by + turn, N, out) == TD_OK && out[N - 1] == 3 * (by + turn));
        REQUIRE(my_scale(NULL, by, N, out) == TD_ERROR_ARGUMENT && strstr(td_last_error(), "`x`"));
    }
    return NULL;
}
int main(void) {
    pthread_t threads[8];
    x[N - 1] = 3;
    for (int i = 0; i < 8; i++) REQUIRE(!pthread_create(&threads[i], NULL, work, outs[i]));
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    puts("done");
}
"""
    assert run_host(td, host, "-lmy", "-ltdrt", "-pthread") == "done\n"


def test_a_host_can_interrupt_it(td):
    endless = "export fn spin(n: i64) -> i64 { var i = n; while i > 0 { i = i * i % 7 }; i }"
    compile_td(td, SCALE + endless, "libmy.so", "--cpu=native")
    host = """
#include "my.h"
static bool give_up(void *polls) { return ++*(int *)polls == 2; }
int main(void) {
    int polls = 0;
    int64_t out;
    td_interrupt *interrupt;
    REQUIRE(!td_interrupt_new(give_up, &polls, &interrupt));
    td_interrupt_attach(interrupt);
    REQUIRE(my_spin(3, &out) == TD_INTERRUPTED);
    td_interrupt_request(interrupt);
    REQUIRE(my_scale(NULL, 1, 0, NULL) == TD_INTERRUPTED);
    td_interrupt_clear(interrupt);
    REQUIRE(my_spin(7, &out) == TD_OK);
    td_interrupt_free(interrupt);
    printf("%d\\n", (int)out);
}
"""
    assert run_host(td, host, "-lmy") == "0\n"

"""Wrong arguments give an error at the user's call, in the user's terms."""

import pytest

PARAMETERS = "x: f32[2, 3], v: f32[4], k: i64[2], image: f32[1, 4, 5, 5], w: f32[6, 4, 3, 3]"

AT_COMPILE_TIME = {
    "max(x, 0)": "maximum",
    "sum(x, axis=2)": "axis",
    "zeros([-1])": "negative",
    "zeros(2, 3)": "a shape is one argument",
    'eye(2, dtype="f32")': "without quotes",
    "arange(0, 5, 0)": "step of arange cannot be 0",
    "linspace(0, 1, 2.5)": "`num` must be an integer",
    "topk(v, 5)": "cannot take 5 elements out of 4",
    "nonzero(1)": "rank 1 or more",
    "bincount(v)": "counts integers, and not `v`",
    "bincount(k, v)": "`weights` must have the shape [2]",
    "flatten(x, 1, 0)": "after its end_axis",
    "transpose(x, [1])": "all 2 axes of `x`",
    "squeeze(x, axis=0)": "axis 0 of `x`",
    "concat(x)": "write `concat([a, b])`",
    "concat([])": "at least one tensor",
    "concat([x, v])": "tensors of one rank",
    "concat([x, x.T])": "may differ only in axis 0",
    "concat([1, 2])": "`stack`",
    "stack([v, v[1:]])": "must have the shape [4]",
    "split(v, 3)": "4 does not split into 3 equal pieces",
    "split(v, k[0])": "positive constant",
    "split(v, [3, 1])": "ascending positions",
    "roll(x, [1, 2, 3], axis=[0, 1])": "`shift` must have one value or 2",
    "pad(v, -1)": "cannot be negative",
    'pad(v, 1, "mirror")': '"symmetric" or "wrap", and not "mirror"',
    'pad(v[:0], 1, "edge")': "empty axis",
    "tril(v)": "`v` (f32[4]) has rank 1",
    "take_along_axis(v, v)": "must be integers",
    "take_along_axis(x, k)": "one rank",
    "x @ x": "sizes differ: 3 and 2",
    "x @ 2": "cannot take a scalar",
    "norm(x, 2)": "matrix norm",
    "norm(image, 1)": "one axis or two",
    "assert_close(x, v)": "must have the shape [4]",
    "assert_close((x, x), (x,))": "trees of 2 and of 1",
    'nn.gelu(x, approximate="fast")': '"none" or "tanh"',
    "nn.layer_norm(x, v)": "`weight` must have the shape [3]",
    "nn.batch_norm(x, v)": "takes a layer",
    "nn.linear(x, x.T)": "[outputs, inputs]",
    "nn.linear(v, nn.Linear(eye(4), v))": "layer.weight",
    "nn.embedding(v, x)": "needs integers",
    "nn.conv2d(x, w)": "rank 3 or 4",
    "nn.conv2d(image, w, groups=2)": "channels of `image`",
    "nn.conv2d(image, w[:, :1], groups=4)": "6 output channels do not split into 4",
    "nn.conv2d(image, w, stride=0)": "`stride` must be at least 1",
    "nn.conv2d(image, w, dilation=3)": "spans 7 does not fit in a size of 5",
    'nn.conv2d(image, w, stride=2, padding="same")': "stride of 1",
    "nn.max_pool2d(image, 2, padding=2)": "more than half",
    "nn.attention(x, x.T, x)": "last axes",
    "nn.attention(x, x, x, mask=k)": "bools or floats",
    "nn.rope(x)": "even size",
    "nn.cross_entropy(x.T, k)": "must have the shape [3]",
    'nn.mse_loss(x, x, reduction="all")': '"mean", "sum" or "none"',
}

# With k = [1, 5].
AT_RUN_TIME = {
    "bincount(k - 2)": "negative",
    "arange(0, 5, k[0] - 1)": "step of arange cannot be 0",
    "arange(f32(k[0]) * inf)": "cannot count",
    "topk(k, k[1])": "cannot take 5 elements out of 2",
    "take_along_axis(k, k)": "5",
    "max(k[k > 9])": "empty",
    "nn.embedding(k, eye(3))": "5",
    "nn.one_hot(k, 3)": "class 5, but there are 3",
    "nn.cross_entropy(ones([2, 3]), k)": "class 5, but there are 3",
    "assert_close(k, [1, 6])": "1 of 2 differ; at [1] there is 5 instead of 6",
    "assert_close(k + 2 ** 60, k + 2 ** 60 + 1)": "2 of 2 differ",
    "assert_close((k, k / 1), (k, [1, 5.001]))": "not close",
    "assert_close(k * nan, nan)": "not close",
    "assert_close(k / 1, inf)": "not close",
}


def test_errors_found_by_the_checker(td):
    functions = [f"fn g{i}({PARAMETERS}) {{ {call} }}" for i, call in enumerate(AT_COMPILE_TIME)]
    name = td.write("\n".join([*functions, "import nn"]))
    report = "\n" + td.cli("check", name, status=1).stderr
    errors = {}
    for text in report.split(f"\n{name}:")[1:]:
        line, _, rest = text.partition(":")
        message = [part for part in rest.splitlines() if " | " not in part]
        errors[int(line) - 1] = errors.get(int(line) - 1, "") + "\n".join(message)
    for i, (call, words) in enumerate(AT_COMPILE_TIME.items()):
        assert words in errors.get(i, ""), call


@pytest.mark.parametrize("call", AT_RUN_TIME)
def test_errors_that_depend_on_data(td, call):
    first = td.error(f"import nn\nfn main(k: i64[2]) {{ {call} }}", k=[1, 5]).splitlines()[0]
    assert first.startswith("program.td:2:")
    assert AT_RUN_TIME[call] in first.partition("error: ")[2]


def test_assert_close_accepts_what_is_close(td):
    source = """
        struct Pair { a: f32[2], b: i64 }
        fn main(x: f32[2]) {
          assert_close(x, [1.000001, 5])
          assert_close(f16(x) / 3, x / 3)
          assert_close(x, x + 0.1, atol=0.2)
          assert_close(x * inf, inf)
          assert_close(x * nan, nan, equal_nan=true)
          assert_close([[x[0], 2]], [[1, 2]])
          assert_close(x[:0], zeros([0]))
          assert_close(x > 2, [false, true])
          assert_close(Pair(x, 3), Pair(x, 3))
          print("close")
        }
    """
    assert td.output(source, x=[1, 5]) == "close\n"

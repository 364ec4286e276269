"""Groups of nn cases and their inputs, which are run in td, in NumPy and in PyTorch."""

import numpy as np
from cases import sample

# Each group is its cases, and a function from a float dtype to their inputs.
GROUPS = {}


def group(cases):
    def register(inputs):
        GROUPS[inputs.__name__] = (cases, inputs)

    return register


def floats(dtype, **shapes):
    return {name: sample(dtype, *shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}


@group("""
    (nn.relu(x), nn.gelu(x), nn.gelu(x, approximate="tanh"), nn.silu(x))
    (nn.softmax(x), nn.softmax(x, axis=0), nn.log_softmax(x), nn.log_softmax(x, axis=1))
    (nn.layer_norm(x, w, b), nn.layer_norm(x, eps=0.1), nn.rms_norm(x, w), nn.rms_norm(x, eps=0.1))
    (nn.linear(x, m, b[:5]), nn.linear(x[0], m), nn.linear(x[0, 0], m))
    (nn.conv2d(x, f, b[:3], padding=1), nn.avg_pool2d(x, 2), nn.max_pool2d(x, 2))
    (nn.attention(x, x, x, causal=true), nn.rope(x), nn.mse_loss(x[0], x[1]))
    nn.cross_entropy(x[0], labels)
""")
def everyday(dtype):
    arrays = floats(dtype, x=(2, 3, 18), w=(18,), b=(18,), m=(5, 18), f=(3, 2, 3, 3))
    return arrays | {"labels": np.array([17, 0, 4])}


@group("""
    (nn.relu(x), nn.gelu(y), nn.gelu(y, approximate="tanh"), nn.silu(y), nn.relu(k))
    (nn.softmax(x), nn.log_softmax(x), nn.softmax(x[:, :0]), nn.softmax(x[:0]), nn.softmax(y[:1]))
    (nn.layer_norm(x[:0]), nn.layer_norm(y[:1]), nn.linear(x[:, :0], x[:2, :0]))
""")
def extremes(dtype):
    x = np.array([[-np.inf, 0, 0], [-np.inf] * 3, [np.nan, -2, 1], [1000, 1001, -1000]], np.float32)
    return {"x": x, "y": np.array([11, 15.5, -13, 100, -100, 0], np.float32), "k": sample("i32", 9)}


@group("""
    nn.batch_norm(x, nn.BatchNorm(w, b, m, v * v, n))
    nn.batch_norm(x, nn.BatchNorm(w, b, m, v * v, n), training=true)
    nn.batch_norm(x[:, :, 0, 0], nn.BatchNorm(w, b, m, v * v, n), true, momentum=0.5, eps=0.1)
    (nn.embedding(ids, x[0, 0]), nn.embedding(ids[0, 0], x[0, 0]), nn.embedding(ids[:0], x[0, 0]))
    (nn.one_hot(ids), nn.one_hot(ids, 9), nn.one_hot(ids[:0], num_classes=2))
""")
def layers(dtype):
    arrays = floats(dtype, x=(4, 3, 5, 2), w=(3,), b=(3,), m=(3,), v=(3,))
    return arrays | {"n": np.array(7), "ids": np.array([[4, 0, 4], [1, 2, 0]])}


@group("""
    (nn.conv2d(x, w), nn.conv2d(x, w, b, stride=2, padding=1), nn.conv2d(x[0], w, b))
    nn.conv2d(x, w, stride=(1, 3), padding=(3, 0), dilation=(2, 1))
    (nn.conv2d(x, w, padding="same"), nn.conv2d(x, w, padding="valid"), nn.conv2d(x[:0], w))
    (nn.conv2d(x, w[:, :2], b, groups=2), nn.conv2d(x, w[:4, :1], padding=1, groups=4))
    (nn.conv2d(x, w[:, :, :1, :1]), nn.conv2d(x[:, :, :3, :2], w))
    (nn.conv1d(x[0], u, b), nn.conv1d(x[0, 0], u, stride=2, padding=2, dilation=3))
    (nn.conv1d(x[0], u, padding="same"), nn.conv1d(x[0, :, :6], u[:, :2], groups=3))
""")
def convolutions(dtype):
    return floats(dtype, x=(2, 4, 7, 19), w=(6, 4, 3, 2), b=(6,), u=(6, 7, 4))


@group("""
    (nn.max_pool2d(x, 3, 2, 1), nn.max_pool2d(x[0], (2, 3), stride=1, dilation=2))
    (nn.max_pool2d(x, 2, ceil_mode=true), nn.max_pool2d(x, 2, 2, 1, ceil_mode=true))
    (nn.max_pool2d(x, 3, 2, 1, return_indices=true), nn.max_pool2d(k, 2, 1, 1, return_indices=true))
    (nn.avg_pool2d(x, 3, 2, 1), nn.avg_pool2d(x, 3, 2, 1, count_include_pad=false))
    (nn.avg_pool2d(x, (2, 4), ceil_mode=true), nn.avg_pool2d(x, 3, 3, 1, ceil_mode=true))
    (nn.avg_pool2d(x[0], 2, divisor_override=3), nn.avg_pool2d(x, (7, 9)))
""")
def pools(dtype):
    return floats(dtype, x=(2, 3, 7, 9)) | {"k": sample("u8", 2, 4, 5) // 5}


@group("""
    (nn.attention(q, k, v), nn.attention(q, k, v, causal=true), nn.attention(q, k, v, scale=0.1))
    (nn.attention(q, k, v, mask=keep), nn.attention(q, k, v, mask=bias, causal=true))
    (nn.attention(q[0, 0, :1], k[0, 0], v[0, 0], causal=true), nn.attention(q, one, one))
    (nn.attention(k, q, q, causal=true), nn.attention(q, k[:, :, :0], v[:, :, :0]))
    (nn.rope(q, 5), nn.rope(q[0, 0], offset=late, base=500000.0))
""")
def attention(dtype):
    shapes = {"q": (2, 3, 5, 8), "k": (2, 3, 17, 8), "v": (2, 3, 17, 9), "one": (2, 1, 4, 8)}
    keep = sample("bool", 2, 1, 5, 17)
    keep[0, 0, 2] = False
    return floats(dtype, **shapes, bias=(5, 17)) | {"keep": keep, "late": np.array(100_000)}


@group("""
    (nn.cross_entropy(x, t), nn.cross_entropy(x, t, w * w))
    nn.cross_entropy(x, t, reduction="none")
    nn.cross_entropy(x, t, weight=w * w, reduction="sum", label_smoothing=0.2)
    (nn.cross_entropy(x, t, label_smoothing=0.1), nn.cross_entropy(x[0, :, 0], t[0, 0]))
    (nn.cross_entropy(x[:, :, 0], small), nn.cross_entropy(x[:, :, 0], small, ignore_index=2))
    (nn.cross_entropy(x, nn.softmax(y, axis=1)), nn.cross_entropy(x[:0], t[:0]))
    nn.cross_entropy(x, nn.softmax(y, axis=1), w * w, reduction="none", label_smoothing=0.3)
    (nn.mse_loss(x, y), nn.mse_loss(x, y, reduction="sum"), nn.mse_loss(x, y, reduction="none"))
""")
def losses(dtype):
    targets = {"t": np.array([[3, -100], [0, 8], [2, 2]]), "small": np.array([2, 8, 0], np.uint8)}
    return floats(dtype, x=(3, 9, 2), y=(3, 9, 2), w=(9,)) | targets

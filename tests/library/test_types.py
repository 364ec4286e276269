"""What the checker knows of the library's results while sizes and devices are symbolic."""

# Each would be an error if the library lost track of a size or a device.
WELL_TYPED = """
import nn

fn thirds(x: f32[B, 3 * C], y: f32[C]) -> f32[B, C] {
  let (q, k, v) = split(x, 3, axis=-1)
  q + k + v
}

fn grown(x: f32[M, N]) -> f32[2 * M + 2, N + 2] { pad(concat([x, x]), 1) }

fn best(x: f32[N], k: i64) -> f32[k] { topk(x, k)[0] }

fn made_where_used(x: f32[N] on cuda:1) -> f32[N] on cuda:1 {
  zeros_like(x) + full([N], 2.0) + arange(N) + linspace(0, 1, N) + eye(N) @ x + sort(x)
}

fn made_elsewhere(x: f32[N] on cuda) -> f32[N] on cpu {
  assert_close(x, zeros([N], device=cpu))
  zeros_like(x, device=cpu) + zeros([N], pin_memory=true)
}

fn on_a_gpu(ids: i32[N] on cuda, x: f32[N, K] on cuda) {
  (bincount(ids), nonzero(ids), nn.one_hot(ids), nn.cross_entropy(x, ids), nn.rope(x))
}

fn options_at_run_time(x: f32[B, C, H, W], layer: nn.BatchNorm[C], n: i64, flag: bool, mode: str) {
  let (y, layer) = nn.batch_norm(x, layer, training=flag)
  (nn.avg_pool2d(y, n, ceil_mode=flag), nn.attention(x, x, x, causal=flag), pad(x, n, mode))
}
"""

# The size of each is a polynomial, so a wrong declaration is caught before anything runs.
SIZES = {
    "arange(N)": "N",
    "pad(x, (1, 2))": "N + 3",
    "concat([x, x, x])": "3 * N",
    "flatten(outer(x, x))": "N * N",
    "roll(sort(x), 2)": "N",
    'nn.conv1d(x[none], ones([1, 1, 4]), padding="same")[0]': "N",
    "nn.conv1d(x[none], ones([1, 1, 3]))[0]": "N - 2",
}


def test_sizes_and_devices_are_kept(td):
    td.cli("check", td.write(WELL_TYPED))


def test_sizes_are_polynomials(td):
    def report(extra):
        functions = [
            f"fn g{i}(x: f32[N]) -> f32[{size} + {extra}] {{ f32({call}) }}"
            for i, (call, size) in enumerate(SIZES.items())
        ]
        return td.cli("check", td.write("\n".join(["import nn", *functions])), status=extra).stderr

    assert report(0) == ""
    assert report(1).count("error: sizes differ") == len(SIZES)

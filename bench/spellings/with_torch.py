"""The workloads in PyTorch.

torch.compile takes `NAME_for_compile` where that exists, and has no entry if it is None. A function
with a `step` parameter keeps its loop in Python and has only the step compiled, which spares
Inductor a hundred copies of it.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional


def bias_gelu(x: Tensor, b: Tensor) -> Tensor:
    return functional.gelu(x + b, approximate="tanh")


def softmax(x: Tensor) -> Tensor:
    return torch.softmax(x, 1)


def layernorm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return functional.layer_norm(x, w.shape, w, b)


def column_stats(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = x.mean(0)
    return mean, (x - mean).square_().mean(0)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


matvec = odd_matmul = batched = vecmat = transforms = matmul


def mlp(x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
    return torch.addmm(b2, functional.gelu(torch.addmm(b1, x, w1), approximate="tanh"), w2)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def conv2d(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return functional.conv2d(x, w, b, padding=1).relu_()


def heat(start: Tensor) -> Tensor:
    u = start.clone()
    for _ in range(100):
        around = (u[:-2, 1:-1] + u[2:, 1:-1]).add_(u[1:-1, :-2]).add_(u[1:-1, 2:])
        u[1:-1, 1:-1].mul_(0.6).add_(around, alpha=0.1)
    return u


def heat_step(u: Tensor, following: Tensor) -> None:
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    following[1:-1, 1:-1] = 0.6 * u[1:-1, 1:-1] + 0.1 * around


def heat_for_compile(start: Tensor, step: Callable[[Tensor, Tensor], None] = heat_step) -> Tensor:
    u, following = start.clone(), start.clone()
    for _ in range(100):
        step(u, following)
        u, following = following, u
    return u


def nbody(position: Tensor, mass: Tensor) -> Tensor:
    pulls = []
    for block in position.split(64, dim=1):
        offset = position[:, None, :] - block[:, :, None]
        weight = offset.square().sum(0).add_(0.01).rsqrt_().pow_(3).mul_(mass)
        pulls.append(offset.mul_(weight).sum(2))
    return torch.cat(pulls, dim=1)


def nbody_for_compile(position: Tensor, mass: Tensor) -> Tensor:
    x, y, z = (axis[None, :] - axis[:, None] for axis in position)
    weight = mass * torch.rsqrt(x * x + y * y + z * z + 0.01) ** 3
    return torch.stack([(offset * weight).sum(1) for offset in (x, y, z)])


def kmeans(points: Tensor, centres: Tensor) -> Tensor:
    return torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2).min(1).indices


def kmeans_for_compile(points: Tensor, centres: Tensor) -> Tensor:
    return (centres.square().sum(1) - 2 * (points @ centres.T)).argmin(1)


def normal_cdf(x: Tensor) -> Tensor:
    return 0.5 * (1 + torch.erf(x * math.sqrt(0.5)))


def black_scholes(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
    rate, volatility = 0.02, 0.3
    spread = volatility * years.sqrt()
    d1 = ((spot / strike).log() + (rate + volatility**2 / 2) * years) / spread
    return spot * normal_cdf(d1) - strike * (-rate * years).exp() * normal_cdf(d1 - spread)


def dropout(x: Tensor, key: Tensor) -> Tensor:
    # Quicker than functional.dropout, which draws 64 bits for each element.
    return torch.rand_like(x).ge_(0.1).mul_(x).mul_(1 / 0.9)


def tiny(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.addcmul(c, a, b)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate).mul_(up)


def haversine(latitude: Tensor, longitude: Tensor) -> Tensor:
    north, east = ((latitude - 0.9) / 2).sin(), ((longitude - 0.2) / 2).sin()
    return 2 * 6371 * (north**2 + latitude.cos() * math.cos(0.9) * east**2).sqrt().asin()


def grey(image: Tensor) -> Tensor:
    red, green, blue = (channel.int() for channel in image.unbind(2))
    return (red.mul_(77).add_(green, alpha=150).add_(blue, alpha=29) >> 8).byte()


def mandelbrot(real: Tensor, imaginary: Tensor) -> Tensor:
    x = y = real.new_zeros(len(imaginary), len(real))
    steps = torch.zeros_like(x)
    for _ in range(64):
        # A point that has escaped only grows, or becomes NaN: it is never counted again.
        xx, yy = x * x, y * y
        steps = steps + (xx + yy <= 4)
        x, y = xx - yy + real, 2 * x * y + imaginary[:, None]
    return steps.int()


Orbit = tuple[Tensor, Tensor, Tensor]


def mandelbrot_steps(orbit: Orbit, real: Tensor, imaginary: Tensor) -> Orbit:
    x, y, steps = orbit
    for _ in range(4):
        steps = steps + (x * x + y * y <= 4)
        x, y = x * x - y * y + real, 2 * x * y + imaginary[:, None]
    return x, y, steps


def mandelbrot_for_compile(
    real: Tensor,
    imaginary: Tensor,
    step: Callable[[Orbit, Tensor, Tensor], Orbit] = mandelbrot_steps,
) -> Tensor:
    x, y, steps = (real.new_zeros(len(imaginary), len(real)) for _ in range(3))
    for _ in range(16):
        x, y, steps = step((x, y, steps), real, imaginary)
    return steps.int()


def rms_norm(x: Tensor, w: Tensor) -> Tensor:
    return functional.rms_norm(x, w.shape, w, 1e-6)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels)


def unit_vectors(v: Tensor) -> Tensor:
    return v / torch.linalg.vector_norm(v, dim=1, keepdim=True)


def rescale_columns(x: Tensor) -> Tensor:
    low = x.amin(0)
    return (x - low).div_(x.amax(0) - low)


def squared_error(a: Tensor, b: Tensor) -> Tensor:
    return functional.mse_loss(a, b)


def sobel(x: Tensor) -> Tensor:
    down = (x[:-2] + x[2:]).add_(x[1:-1], alpha=2)
    across = (x[:, :-2] + x[:, 2:]).add_(x[:, 1:-1], alpha=2)
    return ((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2).sqrt_()


def laplace3d(u: Tensor) -> Tensor:
    total = -6 * u[1:-1, 1:-1, 1:-1]
    for side in (slice(None, -2), slice(2, None)):
        total.add_(u[side, 1:-1, 1:-1]).add_(u[1:-1, side, 1:-1]).add_(u[1:-1, 1:-1, side])
    return total


def life(cells: Tensor) -> Tensor:
    columns = cells + cells.roll(1, 0) + cells.roll(-1, 0)
    block = columns + columns.roll(1, 1) + columns.roll(-1, 1)
    return ((block == 3) | ((block == 4) & (cells == 1))).byte()


def fir(x: Tensor, taps: Tensor) -> Tensor:
    length = len(x) - len(taps) + 1
    total = x[:length] * taps[0]
    for k in range(1, len(taps)):
        total.addcmul_(x[k : k + length], taps[k])
    return total


def covariance(x: Tensor) -> Tensor:
    centred = x - x.mean(0)
    return centred.T @ centred / (len(x) - 1)


def symmetrise(a: Tensor) -> Tensor:
    return (a + a.T).div_(2)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).contiguous()


def embedding_bag(table: Tensor, ids: Tensor) -> Tensor:
    return functional.embedding_bag(ids, table, mode="sum")


def histogram(bins: Tensor, weights: Tensor) -> Tensor:
    return weights.new_zeros(256).scatter_add_(0, bins, weights)


def integral_image(x: Tensor) -> Tensor:
    return x.cumsum(1).cumsum(0)


def offsets(lengths: Tensor) -> Tensor:
    return lengths.cumsum(0).sub_(lengths)


def seeded(like: Tensor) -> torch.Generator:
    return torch.Generator(like.device).manual_seed(1)


def rand_for_compile(like: Tensor) -> Tensor:
    return torch.rand(like.shape, device=like.device)


def rand(like: Tensor) -> Tensor:
    return torch.rand(like.shape, generator=seeded(like), device=like.device)


def randn_for_compile(like: Tensor) -> Tensor:
    return torch.randn(like.shape, device=like.device)


def randn(like: Tensor) -> Tensor:
    return torch.randn(like.shape, generator=seeded(like), device=like.device)


def net_loss(net: Sequence[Tensor], x: Tensor, labels: Tensor) -> Tensor:
    b1, b2, w1, w2 = net
    return functional.cross_entropy(torch.addmm(b2, torch.addmm(b1, x, w1).relu(), w2), labels)


def train_step(x: Tensor, labels: Tensor, *trees: Tensor) -> tuple[Tensor, ...]:
    """With fused Adam, which works in place, as PyTorch's users would have it."""
    net, ms, vs = (list(trees[i : i + 4]) for i in (0, 4, 8))
    with torch.enable_grad():
        tracked = [p.detach().requires_grad_() for p in net]
        loss = net_loss(tracked, x, labels)
        gradient = torch.autograd.grad(loss, tracked)
    steps = [x.new_tensor(10)] * 4
    settings = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "eps": 1e-8}
    torch._fused_adam_(net, gradient, ms, vs, [], steps, amsgrad=False, maximize=False, **settings)
    return loss.detach(), *trees


def train_step_for_compile(x: Tensor, labels: Tensor, *trees: Tensor) -> tuple[Tensor, ...]:
    gradient, loss = torch.func.grad_and_value(net_loss)(trees[:4], x, labels)
    ms = [0.9 * m + 0.1 * g for m, g in zip(trees[4:8], gradient, strict=True)]
    vs = [0.999 * v + 0.001 * g * g for v, g in zip(trees[8:], gradient, strict=True)]
    rate, unbias = 1e-3 / (1 - 0.9**10), 1 / (1 - 0.999**10)
    parts = zip(trees[:4], ms, vs, strict=True)
    return loss, *[p - rate * m / ((v * unbias).sqrt() + 1e-8) for p, m, v in parts], *ms, *vs


def sort_rows(x: Tensor) -> Tensor:
    return x.sort().values


def sort_long(x: Tensor) -> Tensor:
    return x.sort().values


def ranking(keys: Tensor) -> Tensor:
    return keys.argsort(stable=True)


def top_ten(scores: Tensor) -> Tensor:
    return scores.topk(10).values


def positives(x: Tensor) -> Tensor:
    return x[x > 0.5]


def top_hundred(scores: Tensor) -> Tensor:
    return scores.topk(100).values


def best_rows(x: Tensor) -> Tensor:
    return x.max(0).indices


def any_close(a: Tensor, b: Tensor) -> Tensor:
    w, x, y, z = ((a[:, c, None] - b[:, c]).abs() < 0.1 for c in range(4))
    return (w & x & y & z).any(1)


def half_norm(x: Tensor, residual: Tensor, w: Tensor) -> Tensor:
    return rms_norm(x + residual, w)


def brain_matvec(w: Tensor, x: Tensor) -> Tensor:
    return w.float() @ x


def brain_matvec_for_compile(w: Tensor, x: Tensor) -> Tensor:
    return (w.float() * x).sum(1)


def quantised(a: Tensor, b: Tensor) -> Tensor:
    return torch._int_mm(a, b)


def mix_audio(tracks: Tensor, gains: Tensor) -> Tensor:
    return (gains @ tracks.float()).round_().clamp_(-32768, 32767).short()


def mix_audio_for_compile(tracks: Tensor, gains: Tensor) -> Tensor:
    return (gains[:, None] * tracks).sum(0).round().clamp(-32768, 32767).short()


def hash_buckets(keys: Tensor) -> Tensor:
    wide = keys.long()  # Unsigned tensors have no arithmetic.
    h = (wide ^ (wide >> 16)) * 2246822507 & 0xFFFFFFFF
    return (h ^ (h >> 13)) % 1000003


def digit_sums(x: Tensor) -> Tensor:
    x = x.view(torch.int64)
    return x % 10 + x // 10 % 10 + x // 100 % 10 + x // 1000


def compound(rates: Tensor) -> Tensor:
    return (1 + rates).cumprod_(1)


def smooth(x: Tensor) -> Tensor:
    y = 0.1 * x
    y[0] = x[0]
    for before, row in itertools.pairwise(y.unbind()):
        row.add_(before, alpha=0.9)
    return y


def recurrent_step(h: Tensor, row: Tensor, w: Tensor) -> Tensor:
    return torch.addmm(row, h, w).tanh_()


def recurrent(x: Tensor, w: Tensor, step: Callable[..., Tensor] = recurrent_step) -> Tensor:
    return functools.reduce(lambda h, row: step(h, row, w), x, torch.zeros_like(x[0]))


def viterbi_step(best: Tensor, emission: Tensor, moves: Tensor) -> Tensor:
    return (best[:, None] + moves).amax(0).add_(emission)


def viterbi(emissions: Tensor, moves: Tensor, step: Callable[..., Tensor] = viterbi_step) -> Tensor:
    return functools.reduce(lambda best, emission: step(best, emission, moves), emissions)


def sparse_matvec(rows: Tensor, columns: Tensor, values: Tensor, x: Tensor) -> Tensor:
    return torch.zeros_like(x).scatter_add_(0, rows, values * x.index_select(0, columns))


def group_sums(x: Tensor, groups: Tensor) -> Tensor:
    return x.new_zeros(1000, x.shape[1]).index_add_(0, groups, x)


def byte_counts(text: Tensor) -> Tensor:
    return text.bincount(minlength=256)


def interpolate(table: Tensor, x: Tensor) -> Tensor:
    place = x * (len(table) - 1)
    below = place.long().clamp_(max=len(table) - 2)
    return table[below].lerp_(table[below + 1], place - below)


def stem(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv2d(x, w, stride=2, padding=3)


def depthwise(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv2d(x, w, padding=1, groups=len(w))


def max_pool(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 3, 2, 1)


def rotary(x: Tensor) -> Tensor:
    rows, size = x.shape[-2:]
    count = functools.partial(torch.arange, dtype=torch.float64, device=x.device)
    angles = torch.outer(count(rows), 10000.0 ** (-count(0, size, 2) / size))
    cosine, sine = angles.cos().float(), angles.sin().float()
    first, second = x.chunk(2, -1)
    return torch.cat([first * cosine - second * sine, second * cosine + first * sine], -1)


def mosaic(a: Tensor, b: Tensor) -> Tensor:
    return functional.pad(torch.cat([a.flip(1), b.tril()], 1)[None], (2,) * 4, "reflect")[0]


def centroid(points: Tensor) -> Tensor:
    return points.mean(0)


def row_peaks(x: Tensor) -> Tensor:
    return x.amax(1)


def few_rows(x: Tensor, w: Tensor) -> Tensor:
    return x @ w


def density(x: Tensor, samples: Tensor) -> Tensor:
    return (x[:, None] - samples).square_().mul_(-50).exp_().mean(1)


def distances(a: Tensor, b: Tensor) -> Tensor:
    return torch.cdist(a, b)


def small_mlp(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    return ((x @ w1).tanh_() @ w2).softmax(1)


def short_softmax(x: Tensor) -> Tensor:
    return x.log_softmax(1)


def trailing_mean(x: Tensor, width: Tensor) -> Tensor:
    steps = int(width)
    totals = x.cumsum(0, dtype=torch.float64)
    first = totals[:steps] / torch.arange(1, steps + 1, device=x.device)
    return torch.cat([first, (totals[steps:] - totals[:-steps]) / steps]).float()


def dilate(image: Tensor) -> Tensor:
    padded = functional.pad(image, (2, 2, 2, 2))
    tall = functools.reduce(torch.maximum, [padded[k : k + image.shape[0]] for k in range(5)])
    return functools.reduce(torch.maximum, [tall[:, k : k + image.shape[1]] for k in range(5)])


def piecewise(x: Tensor) -> Tensor:
    return torch.where(x.abs() > 1, x.abs() - 0.5, 0.5 * x * x)


def nibbles(packed: Tensor, scales: Tensor, x: Tensor) -> Tensor:
    groups, pairs = packed.view(len(packed), -1, 16), x.view(-1, 16, 2)
    terms = (groups & 15) * pairs[..., 0].contiguous() + (groups >> 4) * pairs[..., 1].contiguous()
    return ((terms.sum(2) - 8 * pairs.sum((1, 2))) * scales).sum(1)


def nearest_other(x: Tensor) -> Tensor:
    squares = x.square().sum(1)
    return torch.addmm(squares, x, x.T, alpha=-2).fill_diagonal_(math.inf).amin(1) + squares


def small_systems(matrices: Tensor, sides: Tensor) -> Tensor:
    a = [[matrices[:, i, j] + 9 * (i == j) for j in range(4)] + [sides[:, i]] for i in range(4)]
    for k, i in itertools.combinations(range(4), 2):
        factor = a[i][k] / a[k][k]
        a[i][k + 1 :] = [a[i][j] - factor * a[k][j] for j in range(k + 1, 5)]
    for k in reversed(range(4)):
        a[k][4] = (a[k][4] - sum(a[k][j] * a[j][4] for j in range(k + 1, 4))) / a[k][k]
    return torch.stack([row[4] for row in a], 1)


def filter_rows(x: Tensor) -> Tensor:
    columns = []
    first = second = torch.zeros_like(x[:, 0])
    for column in x.T.contiguous():
        columns.append(y := first.add(column, alpha=0.2))
        first, second = second + 0.4 * column + 0.5 * y, 0.2 * column - 0.3 * y
    return torch.stack(columns, 1)


def looped_norm(x: Tensor) -> Tensor:
    return x / torch.linalg.vector_norm(x, dim=1, keepdim=True)


def middle(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))


def median_filter(image: Tensor) -> Tensor:
    a, b, c = image[:-2], image[1:-1], image[2:]
    low, mid, high = (
        torch.minimum(torch.minimum(a, b), c),
        middle(a, b, c),
        torch.maximum(torch.maximum(a, b), c),
    )
    return middle(
        torch.maximum(torch.maximum(low[:, :-2], low[:, 1:-1]), low[:, 2:]),
        middle(mid[:, :-2], mid[:, 1:-1], mid[:, 2:]),
        torch.minimum(torch.minimum(high[:, :-2], high[:, 1:-1]), high[:, 2:]),
    )


def spline(x: Tensor, coefficients: Tensor) -> Tensor:
    piece = (8 * x).int().clip(0, 7)
    return coefficients[0][piece] + x * (coefficients[1][piece] + x * coefficients[2][piece])


def bearings(start: Tensor, end: Tensor, turn: Tensor) -> tuple[Tensor, Tensor]:
    sine, cosine, height, radius = (
        torch.sin(start),
        torch.cos(start),
        torch.sin(end),
        torch.cos(end),
    )
    east, ahead = torch.sin(turn) * radius, torch.cos(turn) * radius
    north, along = cosine * height - sine * ahead, sine * height + cosine * ahead
    return torch.atan2(east, north), torch.atan2(torch.sqrt(east * east + north * north), along)


def column_scores(x: Tensor) -> Tensor:
    centred = x - x.mean(0)
    return centred * (centred * centred).mean(0) ** -0.5


def colour_filter(image: Tensor, w: Tensor) -> Tensor:
    planes = image.permute(2, 0, 1).contiguous()[None].to(w.dtype)
    padded = functional.pad(planes, (3, 3, 3, 3), "replicate")
    return (
        functional.conv2d(padded, w.expand(3, 1, 7, 7), groups=3)[0].permute(1, 2, 0).contiguous()
    )


def orbits_step(p: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    v = v - p * (0.01 / (1 + p[0] ** 2 + p[1] ** 2 + p[2] ** 2))
    return p.add(v, alpha=0.01), v


def orbits(
    position: Tensor,
    velocity: Tensor,
    step: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = orbits_step,
) -> Tensor:
    p, v = position.T.contiguous(), velocity.T.contiguous()
    for _ in range(50):
        p, v = step(p, v)
    return p.T.contiguous()


def mixture(x: Tensor, centre: Tensor, precision: Tensor) -> Tensor:
    scaled = centre * precision
    return torch.addmm((centre * scaled).sum(1), x * x, precision.T).addmm_(x, scaled.T, alpha=-2)


def corners(boxes: Tensor) -> Tensor:
    mixing = [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
    return boxes @ boxes.new_tensor(mixing)


def corners_for_compile(boxes: Tensor) -> Tensor:
    x, y, width, height = boxes.unbind(1)
    return torch.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 1)


def luma_planes(image: Tensor) -> Tensor:
    luma, units = image.new_tensor([0.299, 0.587, 0.114]), torch.eye(3).to(image)
    mixing = torch.stack([luma, 0.564 * (units[2] - luma), 0.713 * (units[0] - luma)])
    return (mixing @ image.view(-1, 3).T).view(3, *image.shape[:2])


def luma_planes_for_compile(image: Tensor) -> Tensor:
    red, green, blue = image.unbind(2)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    return torch.stack([luma, 0.564 * (blue - luma), 0.713 * (red - luma)])


def hadamard(x: Tensor) -> Tensor:
    # As two products with the transform of the row's square root.
    h = x.new_ones(1, 1)
    while h.numel() < x.shape[1]:
        h = torch.cat([torch.cat([h, h], 1), torch.cat([h, -h], 1)])
    return (h @ (x.view(-1, *h.shape) @ h)).view(x.shape)


# These make a size from data, and those would be unrolled thousands of times.
positives_for_compile = byte_counts_for_compile = trailing_mean_for_compile = None
smooth_for_compile = filter_rows_for_compile = None


def lstm(x: Tensor, u: Tensor, w: Tensor) -> Tensor:
    """What nn.LSTM calls: one fused operation of oneDNN's."""
    start = [x.new_zeros(1, x.shape[1], u.shape[1])] * 2
    return torch.lstm(x, start, [w, u], False, 1, 0.0, u.requires_grad, False, False)[0]


def lstm_gradient(x: Tensor, u: Tensor, w: Tensor) -> tuple[Tensor, ...]:
    with torch.enable_grad():
        tracked = [p.detach().requires_grad_() for p in (u, w)]
        return torch.autograd.grad(lstm(x, *tracked).square().mean(), tracked)


lstm_for_compile = lstm_gradient_for_compile = None


def three_factors(x: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return (x @ c).mul_(b).sum(1)


def weighted_gram(x: Tensor, w: Tensor) -> Tensor:
    return (x * w[:, None]).T @ x


def group_means(x: Tensor, groups: Tensor) -> Tensor:
    totals = x.new_zeros(100).index_add_(0, groups, x)
    return totals / x.new_zeros(100).index_add_(0, groups, torch.ones_like(x))


def drawdown(prices: Tensor) -> Tensor:
    return 1 - (prices / prices.cummax(1).values).amin(1)

"""Every differentiable function that is always in scope. The text is both td and Python."""

import numpy as np
from nn_cases import floats

GROUPS = {
    "arithmetic": """
        (a + b, a - v, a * b, a / b, -a, a % (2 + b * b), a // 0.7, s * a + s)
        (a ** 2, a ** 3, a ** -2, p ** 0.5, p ** 1.7, p ** b, 2 ** a, a ** 0)
        (abs(a), sign(a), floor(a), ceil(a), round(a), minimum(a, b), maximum(a, v))
        (clip(a, -0.5, 0.5), clip(a, b, b + 1), clip(a, max=s), where(a > 0, a * b, v))
    """,
    "functions": """
        (sqrt(p), rsqrt(p), exp(a), exp2(a), expm1(a), log(p), log2(p), log1p(p))
        (sin(a), cos(a), tan(u), asin(u), acos(u), atan(a), atan2(a, b))
        (sinh(a), cosh(a), tanh(a), erf(a), sigmoid(a), sigmoid(s))
    """,
    "reductions": """
        (sum(c), sum(c, axis=1), sum(c, axis=(0, 2), keepdims=true), mean(c, axis=-1))
        (variance(c), variance(c, axis=1, ddof=1), std(c, axis=0), logsumexp(c, axis=2))
        (max(c), min(c, axis=1), max(c, axis=(0, 2)), min(c, axis=0, keepdims=true))
        (prod(a), prod(c, axis=1), prod(c, axis=(0, 2), keepdims=true))
        (cumsum(c, axis=1), cumsum(a), cumprod(c, axis=0), cumprod(c, axis=2), cumprod(v))
        (norm(a), norm(c, axis=1), norm(v, 1), norm(v, 3), norm(v, inf), norm(a, 1), norm(a, -inf))
    """,
    "shapes": """
        (reshape(c, [6, 5]), reshape(c, [5, -1, 2]), flatten(c), flatten(c, 1), a.T)
        (transpose(c, [1, 2, 0]), unsqueeze(a, axis=1), squeeze(c[:1], axis=0))
        (concat([a, b]), concat([a, b, a], axis=1), stack([a, b], axis=1), split(c, 3, axis=1))
        (flip(c), flip(a, axis=1), roll(a, 2, axis=1), roll(c, 7), tril(a), triu(a, 1))
        (pad(a, 2), pad(a, (1, 2), "edge"), pad(a, 2, "reflect"), pad(a, 4, "wrap"))
        (pad(a, 1, "symmetric"), full([2, 3], s), full_like(a, s), linspace(s, 2 * s, 5))
    """,
    "subscripts": """
        (broadcast_to(v, [2, 3, 5]), a[1], a[1, 2], a[:, 1:-1], a[:, ::2], a[1:, 1::3], c[..., 0])
        (a[ids], a[:, ids], c[:, ids, ids], v[ids], take_along_axis(a, picks, axis=1), a[b > 0])
        (sort(v), sort(a, axis=0), sort(c, descending=true), topk(a, 2)[0], topk(c, 1, axis=0)[0])
        (bincount(ids, weights=v[:4]), a[:, none], a[:0])
    """,
    "products": """
        (a @ b.T, a @ v, v @ a.T, v @ v, c @ a.T, a.T @ c, dot(a, b.T), outer(v, a))
        (m @ m.T, m.T @ m @ m.T, m @ m[0], tanh(m[:, :17] @ m) @ m.T)
    """,
}


def inputs():
    arrays = floats("f64", a=(3, 5), b=(3, 5), c=(2, 3, 5), v=(5,), s=(), m=(17, 33))
    arrays |= {"p": 0.5 + arrays["a"] ** 2, "u": 0.9 * np.sin(arrays["b"]), "m": arrays["m"] / 4}
    return arrays | {"ids": np.array([2, 0, 2, 1]), "picks": np.array([[4, 4], [0, 1], [2, 3]])}

"""Causal attention in whole arrays, whose bands leave out the columns that the mask hides."""

import numpy as np
import pytest

from support import MODES

HEAD = "import nn\nfn main(q: T[B, S, C], k: T[B, L, C], v: T[B, L, D]) {\n"
SEEN = "arange(S)[:, none] + {shift} >= arange(L)"
SPELLINGS = {
    "where": f"nn.softmax(where({SEEN}, q @ k.T / 4, -inf)) @ v",
    "flipped": f"nn.softmax(where(~({SEEN}), -inf, q @ k.T) / 4) @ v",
    "ones": "nn.softmax(where(tril(ones([S, L]), {shift}) == 0, -inf, q @ k.T / 4)) @ v",
    "padded": f"nn.softmax(where(({SEEN}) & (k[:, none, :, 0] < 99), q @ k.T / 4, -inf)) @ v",
    "added": "nn.softmax(q @ k.T / 4 + triu(full([S, L], -inf), {shift} + 1)) @ v",
    "indices": """let s[h, i, j] = if j <= i + {shift} {{ sum(q[h, i, c] * k[h, j, c] for c) / 4 }}
                                   else {{ -inf }}
                  let e = exp(s - max(s, axis=2, keepdims=true))
                  e @ v / sum(e, axis=2, keepdims=true)""",
}


def inputs(queries, keys):
    rng = np.random.default_rng(queries)
    shapes = {"q": (2, queries, 16), "k": (2, keys, 16), "v": (2, keys, 24)}
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def masked(q, k, shift, filler, is_added=False):
    scores = np.float64(q) @ k.swapaxes(1, 2) / 4
    seen = np.tri(*scores.shape[1:], shift, bool)
    return scores + np.where(seen, 0, filler) if is_added else np.where(seen, scores, filler)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights / weights.sum(axis=2, keepdims=True)


def check(td, options, spelling, shift, q, k, v):
    source = HEAD + SPELLINGS[spelling].format(shift=shift) + "\n}"
    with np.errstate(all="ignore"):
        weights = softmax(masked(q, k, shift, -np.inf, spelling == "added"))
        expected = np.einsum("bij,bjd->bid", weights, v)
    result = td.run(source, options=options, q=q, k=k, v=v)
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


# With a negative shift the first rows see nothing, and are NaN.
@MODES
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("queries", "keys", "shift"), [(301, 301, 0), (150, 400, 37), (288, 200, -80)]
)
def test_causal_attention(td, options, spelling, queries, keys, shift):
    check(td, options, spelling, shift, **inputs(queries, keys))


@pytest.mark.parametrize("spelling", ["where", "added"])
@pytest.mark.parametrize("number", [np.inf, np.nan])
@pytest.mark.parametrize("name", ["q", "k", "v"])
def test_what_is_hidden_still_spreads_nans(td, spelling, number, name):
    arguments = inputs(300, 300)
    arguments[name][1, 71 if name == "q" else 290, 3] = number
    check(td, [], spelling, 0, **arguments)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_hidden_columns_are_left_out(td, spelling):
    source = HEAD + SPELLINGS[spelling].format(shift=0) + "\n}"
    before, after = (
        td.command("compile", source, options=["--emit", "ir", "--after", step], **inputs(512, 512))
        for step in ("merge bands", "cut triangles")
    )
    assert " < 512 {" in before.stdout.split("chunk", 1)[1]
    assert " < 512 {" not in after.stdout.split("chunk", 1)[1]


@pytest.mark.parametrize(
    ("body", "filler", "compute"),
    [
        ("s @ v", 0, lambda s, v: s @ v),
        ("nn.softmax(s) @ v", 0, lambda s, v: softmax(s) @ v),
        ("(exp(s) + 0.5) @ v", -np.inf, lambda s, v: (np.exp(s) + 0.5) @ v),
        ("flip(exp(s), axis=2) @ v", -np.inf, lambda s, v: np.exp(s)[..., ::-1] @ v),
        ("concat([s @ v, s], axis=2)", 0, lambda s, v: np.concatenate([s @ v, s], 2)),
        (
            "s @ v + min(s * s - 1, axis=2, keepdims=true) + mean(s + 1, axis=2, keepdims=true)",
            0,
            lambda s, v: s @ v + (s * s - 1).min(2, keepdims=True) + (s + 1).mean(2, keepdims=True),
        ),
    ],
)
def test_hidden_columns_that_count_are_kept(td, body, filler, compute):
    source = f"{HEAD}let s = where({SEEN.format(shift=0)}, q @ k.T / 4, {filler})\n{body}\n}}"
    arguments = inputs(288, 288)
    expected = compute(masked(arguments["q"], arguments["k"], 0, filler), arguments["v"])
    np.testing.assert_allclose(td.run(source, **arguments), expected, rtol=1e-3, atol=1e-3)


FINITE = {
    "where": f"nn.softmax(where({SEEN}, q @ k.T / 4, {{filler}})) @ v",
    "added": f"nn.softmax(q @ k.T / 4 + where({SEEN}, 0, {{filler}})) @ v",
}


def check_finite(td, options, spelling, shift, filler, q, k, v):
    source = HEAD + FINITE[spelling].format(shift=shift, filler=filler) + "\n}"
    scores = masked(q, k, shift, filler, spelling == "added").astype(q.dtype)
    result = td.run(source, options=options, q=q, k=k, v=v)
    np.testing.assert_allclose(result, softmax(np.float64(scores)) @ v, rtol=1e-4, atol=1e-5)


# With a negative shift the first rows see nothing, and so weigh all the columns.
@MODES
@pytest.mark.parametrize("spelling", FINITE)
@pytest.mark.parametrize("shift", [0, 37, -80])
def test_a_finite_mask(td, options, spelling, shift):
    check_finite(td, options, spelling, shift, -1e30, **inputs(301, 350))


@pytest.mark.parametrize("spelling", FINITE)
def test_a_finite_mask_is_no_match_for_large_scores(td, spelling):
    arguments = inputs(300, 300)
    arguments["q"][:], arguments["k"][:] = 64, -64
    arguments["k"][:, 290] = 64
    check_finite(td, [], spelling, 0, -1e4, **arguments)


def test_a_mild_mask_still_shows_in_f64(td):
    arguments = {name: np.float64(x) for name, x in inputs(300, 300).items()}
    arguments["v"][:, 290] = 1e9
    check_finite(td, [], "where", 0, -20, **arguments)


@pytest.mark.parametrize("spelling", FINITE)
@pytest.mark.parametrize("batch", [1, 2])
def test_columns_behind_a_finite_mask_are_left_out(td, spelling, batch):
    source = HEAD + FINITE[spelling].format(shift=0, filler=-1e9) + "\n}"
    arguments = {name: x[:batch] for name, x in inputs(512, 512).items()}
    options = ["--emit", "ir", "--after", "cut triangles"]
    listing = td.command("compile", source, options=options, **arguments).stdout
    assert " < 512 {" not in listing.split("chunk", 1)[1].split("\n  }")[0]

"""Derivatives, first and second, through each construct of the language."""

from pathlib import Path

import core_cases
import differences
import pytest

DEFINITIONS = (Path(__file__).parent / "constructs.td").read_text()

GROUPS = {
    "notation": """
        (sum(a[i, k] * b[j, k] for k) for i, j)
        (tanh(sum(m[i, k] * m[j, k] for k) + m[j, 0]) for i, j)
        ((a[i, i] * v[i + 1] for i < 3), (a[i, i + j] ** 2 for i < 3, j < 3))
        ((v[4 - i] * v[(i + 2) % 5] for i < 5), (v[i // 2] ** 2 for i < 10))
        ((sum(a[i, k] * v[k] for k < i + 1) for i < 3), (v[i] * v[j] for i, j))
        (sum(m[i, k] * m[0, k] * m[j, k] for k) for i, j)
        (max(a[i, k] + b[j, k] for k) ** 2 for i, j)
        ((a[i] * s, sum(a[i] * b[i])) for i)
    """,
    "windows": """
        (convolved(m[0], v), strided(m, a), guarded(m, a))
        nn.conv2d(reshape(m[:16, :32], [2, 8, 4, 8]), reshape(m[:8, :32], [8, 8, 2, 2]), padding=1)
    """,
    "rows": """
        causal(a, b)
        (layers(m[i], m[:9]) for i)
        kernel(m, m[:6] * 2)
        segments(m[0], ids * 0 + [0, 3, 3, 30])
        (grad(|w| sum(tanh(w * a[i])))(v) for i)
    """,
    "updates": """
        (set(a, v), shifted(a))
        (scattered(a, v, ids), last_wins(a, concat([b, b[:1] * 2]), ids), masked(a, v))
    """,
    "branches": """
        (chosen(a, s), chosen(a, -s), resized(v, s), early(v))
        (if a[i, j] > 0 { sqrt(a[i, j]) * v[j] } else { v[0] * b[i, j] } for i, j)
        (if sum(a[i]) > 0 { nn.softmax(a[i] * v) } else { a[0] } for i)
    """,
    "loops": """
        recurrent(m, m[:5], v)
        (until(v, s), skipping(v), nested(v), swapped(a, b))
        growing(v)
    """,
    "tables": """
        (filled(m), walked(m))
        leapfrog(m)
        table(m)
    """,
    "loops in maps": """
        ((orbit(a[i, j], v) for i, j), (orbit(v[i], m[i]) for i < 5))
        ((rooted(p[i, j]) for i, j), (orbit(a[i], b) for i))
    """,
    "draws": """
        dropped(a, "torch")
        dropped(a, "philox")
    """,
    "rules": """
        (ruled(a), own_slope(v), polar(a, b), (ruled(v[i] * s) for i))
    """,
}


@pytest.mark.parametrize("group", GROUPS)
def test_construct(td, group):
    differences.check(td, GROUPS[group], core_cases.inputs(), DEFINITIONS, second=True)

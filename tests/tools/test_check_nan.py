"""--check-nan."""

import pytest

SOURCE = """import nn
fn loss(x) {
  let y = x * x
  sum(sqrt(y))
}
fn main(x: f32[N] = [0.0, 1.0]) {
  %s
}"""
CHECK = ["--check-nan"]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("exp(log(x - 1)) + 1", "7:7: error: this gives NaN"),
        ("let a = sqrt(-x); let b = x / x; (b, a)", "7:11: error: this gives NaN"),
        ("(1 + x[i] / x[i] for i)", "7:8: error: this gives NaN"),
        ("var y = x; for _ in range(9) { y = sqrt(y) - 0.3 }; y", "7:38: error: this gives NaN"),
        ("nn.softmax(f16(x) - inf) * 2", "7:3: error: this gives NaN"),
        ("grad(loss)(x)", "3:11: error: the derivative of this gives NaN"),
        ("grad(|x| sum(x * sqrt(x)))(x)", "7:20: error: the derivative of this gives NaN"),
        ("grad(|x| sum(log(x - 5)))(x)", "7:16: error: this gives NaN"),
    ],
)
def test_the_first_nan_is_placed(device, body, error):
    assert "nan" in device.output(SOURCE % body) or "- 5" in body
    assert device.error(SOURCE % body, options=CHECK).startswith(f"program.td:{error}")


@pytest.mark.parametrize(
    "body",
    [
        "(nn.softmax(log(x)), logsumexp(x - inf), if x[0] > 0 { x / x } else { x })",
        "grad(|q| sum(nn.attention(q, q, q, mask=zeros([N, N], dtype=bool))))(outer(x, x))",
        "grad(|x| norm(x * 0) + prod(x) + nn.cross_entropy(x[none], [1]) + max(x))(x)",
    ],
)
def test_a_sound_program_is_unchanged(device, body):
    assert device.output(SOURCE % body, options=CHECK) == device.output(SOURCE % body)


def test_data_may_hold_nan(td):
    assert td.output(SOURCE % "where(isnan(x), 0, x)", x="[nan,2]", options=CHECK) == "[0.0, 2.0]\n"

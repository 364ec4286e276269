"""Derives the polynomials and split constants of the inline maths.

    python3 scripts/fit_coefficients.py > compiler/cpu/coefficients.c && make format

Each polynomial minimises the largest relative error of the function that it serves, by Lawson's
reweighted least squares on Chebyshev nodes. Coefficients are rounded one at a time, lowest first,
and the rest fitted again, so that later ones make up for the rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, getcontext
from math import cos, frexp, pi

getcontext().prec = 100
ONE = Decimal(1)
NODES = 200
ROUNDS = 12

Function = Callable[[Decimal], Decimal]


def series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum whose term k is term k - 1 times ratio(k)."""
    total, term, k = first, first, 1
    while abs(term) > Decimal("1e-70"):
        term *= ratio(k)
        total += term
        k += 1
    return total


def sine(x: Decimal) -> Decimal:
    return series(x, lambda k: -x * x / (2 * k * (2 * k + 1)))


def cosine(x: Decimal) -> Decimal:
    return series(ONE, lambda k: -x * x / (2 * k * (2 * k - 1)))


def arcsine(x: Decimal) -> Decimal:
    return series(x, lambda k: x * x * (2 * k - 1) ** 2 / (2 * k * (2 * k + 1)))


def arctangent(x: Decimal) -> Decimal:
    return arcsine(x / (1 + x * x).sqrt())


def tanh(x: Decimal) -> Decimal:
    return 1 - 2 / ((2 * x).exp() + 1)


def log_ratio(s: Decimal) -> Decimal:
    return ((1 + s) / (1 - s)).ln()


PI = 6 * arcsine(ONE / 2)
LN2 = Decimal(2).ln()


def erf(x: Decimal) -> Decimal:
    return series(2 * x / PI.sqrt(), lambda k: -x * x * (2 * k - 1) / (k * (2 * k + 1)))


def rounded(x: Decimal, bits: int) -> Decimal:
    unit = Decimal(2) ** (frexp(x)[1] - bits)
    return (x / unit).to_integral_value() * unit


def pieces(x: Decimal, widths: list[int]) -> list[Decimal]:
    """Numbers of so many bits each that add up to x."""
    found: list[Decimal] = []
    for bits in widths:
        found.append(rounded(x - sum(found), bits))
    return found


@dataclass
class Sample:
    """At `x` the polynomial should be `y`; missing by d is a relative error of `weight` times d."""

    x: Decimal
    y: Decimal
    weight: Decimal


def nodes(low: float, high: float) -> list[Decimal]:
    middle, half = (low + high) / 2, (high - low) / 2
    return [Decimal(f"{middle + half * cos(pi * (i + 0.5) / NODES):.12g}") for i in range(NODES)]


def remainder(f: Function, head: Function, power: int, xs: list[Decimal]) -> list[Sample]:
    """For f(x) = head(x) + x^power P(x)."""
    return [Sample(x, (f(x) - head(x)) / x**power, abs(x**power / f(x))) for x in xs]


def in_squares(f: Function, head: Function, power: int, high: float) -> list[Sample]:
    """For f(x) = head(x) + x^power P(x^2), up to x = high."""
    xs = [z.sqrt() for z in nodes(0, high * high)]
    return [Sample(s.x * s.x, s.y, s.weight) for s in remainder(f, head, power, xs)]


def erf_samples(high: float, bits: int) -> list[Sample]:
    """For erf(x) = 1 - 2^(x P(x)). The floor on the weight keeps P tame where erf is all but 1."""
    floor = Decimal(2) ** (4 - bits)
    values = [(x, erf(x)) for x in nodes(0, high)]
    return [Sample(x, (1 - y).ln() / LN2 / x, max(1 - y, floor) * LN2 * x / y) for x, y in values]


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    """Gauss-Jordan elimination of an augmented, positive definite system."""
    for i in range(len(rows)):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def error(sample: Sample, coefficients: list[Decimal]) -> Decimal:
    value = Decimal(0)
    for coefficient in reversed(coefficients):
        value = value * sample.x + coefficient
    return sample.weight * (sample.y - value)


def fit_rest(samples: list[Sample], fixed: list[Decimal], terms: int) -> list[Decimal]:
    """The best coefficients to follow those that are fixed."""
    free = range(len(fixed), terms)
    emphasis = [ONE] * len(samples)
    rest: list[Decimal] = []
    for _ in range(ROUNDS):
        moments, targets = [Decimal(0)] * (2 * terms), [Decimal(0)] * (2 * terms)
        for sample, share in zip(samples, emphasis, strict=True):
            power, missing = share * sample.weight, error(sample, fixed)
            for k in range(2 * terms):
                moments[k] += power * sample.weight
                targets[k] += power * missing
                power *= sample.x
        rest = solve([[*(moments[i + j] for j in free), targets[i]] for i in free])
        emphasis = [e * abs(error(s, fixed + rest)) for s, e in zip(samples, emphasis, strict=True)]
    return rest


def fit(samples: list[Sample], terms: int, bits: int) -> list[Decimal]:
    fixed: list[Decimal] = []
    while len(fixed) < terms:
        fixed.append(rounded(fit_rest(samples, fixed, terms)[0], bits))
    return fixed


def erf_piece(whole: int) -> list[Decimal]:
    """For erf(whole + x) = P(x), from 0 up to 1, in f32. The rounding of P(0) fades on the way."""
    start = rounded(erf(Decimal(whole)), 24)
    slip = start - erf(Decimal(whole))
    samples = remainder(
        lambda x: erf(whole + x) + slip * (1 - x) ** 6, lambda _: start, 1, nodes(0, 1)
    )
    return [start, *fit(samples, 8, 24)]


def print_terms(field: str, values: list[Decimal], bits: int) -> None:
    texts = [float(value).hex() for value in values]
    if bits == 24:
        texts = [text.replace("0000000p", "p") for text in texts]
    print(f"    .{field} = {{{len(values)}, {{{', '.join(texts)}}}}},")


def print_table(name: str, bits: int) -> None:
    def pick(single: int, double: int) -> int:
        return single if bits == 24 else double

    polynomials = {
        "exp": (remainder(Decimal.exp, lambda x: 1 + x, 2, nodes(-0.35, 0.35)), pick(5, 10)),
        "exp2": (
            remainder(lambda x: (x * LN2).exp() - 1, lambda _: Decimal(0), 1, nodes(-0.5, 0.5)),
            pick(6, 11),
        ),
        "tanh": (in_squares(tanh, lambda x: x, 3, 0.1735), pick(2, 6)),
        "sinh": (in_squares(lambda x: (x.exp() - (-x).exp()) / 2, lambda x: x, 3, 1), pick(3, 7)),
        "erf": (erf_samples(pick(4, 6), bits), pick(8, 21)),
        "log": (in_squares(log_ratio, lambda s: 2 * s, 3, 0.1716), pick(3, 7)),
        "pow": (in_squares(log_ratio, lambda s: 2 * s + 2 * s**3 / 3, 5, 0.1716), pick(3, 7)),
        "sin": (in_squares(sine, lambda x: x, 3, 0.8), pick(3, 6)),
        "cos": (in_squares(cosine, lambda _: ONE, 2, 0.8), pick(4, 7)),
        "asin": (in_squares(arcsine, lambda x: x, 3, 0.5), pick(5, 12)),
        "atan": (in_squares(arctangent, lambda x: x, 3, 1), pick(8, 20)),
    }
    print(f"\nconst Coefficients {name} = {{")
    for field, (samples, terms) in polynomials.items():
        coefficients = fit(samples, terms, bits)
        worst = max(abs(error(sample, coefficients)) for sample in samples)
        print(f"    // Relative error {float(worst):.1e}.")
        print_terms(field, coefficients, bits)
    constants = {
        "ln2": pieces(LN2, [pick(15, 41), bits]),
        "two_thirds": pieces(2 * ONE / 3, [bits] * 2),
        "half_pi": pieces(PI / 2, [bits] * 3),
        "half_pi_short": pieces(PI / 2, [pick(12, 30)] * 3 + [bits]),
    }
    for field, values in constants.items():
        print_terms(field, values, bits)
    for whole in range(4 if bits == 24 else 0):
        print_terms(f"erf_pieces[{whole}]", erf_piece(whole), bits)
    print("};")


if __name__ == "__main__":
    print("// Written by scripts/fit_coefficients.py: change that, not this.")
    print('#include "cpu/coefficients.h"')
    print_table("f32_coefficients", 24)
    print_table("f64_coefficients", 53)

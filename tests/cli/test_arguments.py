"""NAME=VALUE operands, and how results are printed."""

import numpy as np
import pytest

STRUCTS = "struct Point { x: f32, y: i64[2] }\n"


def echo(td, declared, value, status=0):
    program = td.write(f"{STRUCTS}fn main(v{declared and ': '}{declared}) {{ v }}")
    return td.cli("run", program, f"v={value}", status=status)


@pytest.mark.parametrize(
    ("declared", "value", "printed"),
    [
        ("i64", "-9223372036854775808", "-9223372036854775808"),
        ("u64", "0xffffffffffffffff", "18446744073709551615"),
        ("f32", "3", "3.0"),
        ("f64", "-1e-3", "-0.001"),
        ("f16", "0.1", "0.1"),
        ("bool", "true", "true"),
        ("f32[M, N]", "[[1, -inf], [nan, 2.5]]", "[[1.0, -inf], [nan, 2.5]]"),
        ("i32[N]", "[]", "[]"),
        ("T[..B]", "[[1], [2]]", "[[1], [2]]"),
        ("str", 'a=b "c" {} %s.npy', 'a=b "c" {} %s.npy'),
        ("dtype", "bf16", "bf16"),
        ("device", "/device:CPU:0", "cpu"),
        ("(i64, str)", '(1, "a")', '(1, "a")'),
        ("Point", "Point(y=[1, 2], x=3)", "Point(x=3.0, y=[1, 2])"),
        ("list[Point]", "[(1, [2, 3])]", "[Point(x=1.0, y=[2, 3])]"),
        ("", "[1, 2.5]", "[1.0, 2.5]"),
        ("", "(7, none)", "(7, none)"),
        ("", "some/path", "some/path"),
    ],
)
def test_literal(td, declared, value, printed):
    assert echo(td, declared, value).stdout == printed + "\n"


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        ("u8", "256", "`256` does not fit in u8"),
        ("u64", "-1", "does not fit in u64"),
        ("i64", "9223372036854775808", "does not fit in i64"),
        ("i32[N]", "[1, 1.5]", "`1.5` does not fit in i32"),
        ("f16", "1e6", "does not fit in f16"),
        ("bool", "2", "does not fit in bool"),
        ("f32[N]", "1", "is not a literal of type f32[N]"),
        ("f32[N]", "[1, 2", "is not a literal of type f32[N]"),
        ("f32[N]", "", "is not a literal"),
        ("f32[N]", "data.txt", "a .npy, .safetensors or .csv file"),
        ("f32[M, N]", "[[1, 2], [3]]", "`[3]` is not shaped like"),
        ("f32[N]", "absent.npy", "cannot read `absent.npy`: No such file"),
        ("Point", "Point(x=1, z=2)", "lacks the field y"),
        ("device", "tpu", "is not a device"),
    ],
)
def test_wrong_value_is_shown_at_its_parameter(td, declared, value, message):
    error = echo(td, declared, value, status=1).stderr
    assert error.startswith("program.td:2:9: error: ")
    assert message in error


def test_defaults(td):
    source = "fn main(a: f32, b: f32 = 2.0, c = 10) { a * b + c }"
    assert td.output(source, a=1) == "12.0\n"
    assert td.output(source, a=1, b=3, c=1) == "4.0\n"


def test_missing_and_unknown_names(td):
    source = "fn smooth(image: f32[N]) { image }"
    assert "`image=FILE.npy`" in td.error(source, entry="smooth")
    assert "did you mean `image`?" in td.error(source, entry="smooth", imgae=[1])
    assert "did you mean `smooth`?" in td.error(source, entry="smoth")
    assert "`smooth`" in td.error(source)


@pytest.mark.parametrize("options", [[], ["--dynamic"]])
def test_sizes_that_disagree(td, options):
    source = "fn main(a: f32[N], b: f32[N]) { a + b }"
    first_line = td.error(source, a=[1] * 5, b=[1] * 7, options=options).splitlines()[0]
    place, message = first_line.split(": error: ")
    assert place.startswith("program.td:1:")
    assert all(word in message for word in ("5", "7", "N"))


def test_fixed_size(td):
    source = "fn main(a: f32[N]) { sum(a) }"
    assert td.output(source, a=[1, 2], options=["--dynamic", "--size", "N=2"]) == "3.0\n"
    assert "`N` is fixed at 3" in td.error(source, a=[1, 2], options=["--size", "N=3"])
    assert "size called `M`" in td.error(source, a=[1, 2], options=["--size", "M=2"])


def test_results_may_be_arguments_constants_or_each_other(td):
    x = np.arange(5, dtype=np.float32)
    source = "fn main(x: f32[N]) { let y = x + 1; (x, y, y, tensor([1, 2]), N) }"
    results = [value.tolist() for value in td.run(source, x=x)]
    assert results == [x.tolist(), (x + 1).tolist(), (x + 1).tolist(), [1, 2], 5]

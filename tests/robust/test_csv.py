"""Tables as people save them give the same numbers, or an error with its line and column."""

import numpy as np
import pytest

SAME = "fn main(x: f64[M, N]) { x }"
TABLE = [[1.5, -2], [3000, 0.25]]
VARIANTS = {
    "plain": "1.5,-2\n3000,0.25\n",
    "no final line end": "1.5,-2\n3e3,.25",
    "CRLF and a byte-order mark": "\ufeff1.5,-2\r\n3000,0.25\r\n",
    "CR": "1.5,-2\r3000,0.25\r",
    "header": "größe,y\n1.5,-2\n3000,0.25\n",
    "title": "2024 results\n\nMade: today, by hand\nx,y\n1.5,-2\n3000,0.25\n",
    "quotes": '"a, ""b""\nc","y"\n"1.5","-2"\n"3000", "0.25"\n',
    "semicolons": "sep=;\nx;y\n1,5;-2\n3000;0,25\n",
    "semicolons and points": "1.5;-2\n3000;0.25\n",
    "tabs": "x\ty\n1.5\t-2\n3000\t0.25\n",
    "tabs and commas": "1,5\t-2\n3000\t0,25\n",
    "quoted decimal commas": '"1,5",-2\n3000,"0,25"\n',
    "empty rows": "\n,\n1.5,-2\n\n , \n3000,0.25\n\n\n",
    "empty columns": ",x,y,\n,1.5,-2,\n,3000,0.25,\n",
    "padding": " 1.5 ,\t\u22122\xa0\n+3000,\t0.25\n",
}
FAULTS = [
    ("1,2\n3,\n", "line 2, column 2: this cell is empty"),
    ("1,\n3,4\n", "line 1, column 2: this cell is empty"),
    ("x,y\n,2\n3,4\n", "line 2, column 1: this cell is empty"),
    ("1,2\n\n3\n", "line 3, column 2: this cell is empty"),
    ("x,y,z\n1,2\n", "line 2, column 3: this cell is empty"),
    ("1,2\n3,4,5\n", "line 2, column 3: `5` is in a column"),
    ("1,2\n3,abc\n", "line 2, column 2: `abc` is not a number"),
    ("1,abc\n3,4\n", "line 1, column 2: `abc` is not a number"),
    ("x\nN/A\n1\n", "line 2, column 1: `N/A` is not a number"),
    ("1,2\nTotal,2\n", "line 2, column 1: `Total`"),
    ("1.0 2.0\n3.0 4.0\n", "separated by commas, semicolons or tabs"),
    ('"1,234",2\n', "line 1, column 1: `1,234` may hold a decimal mark or a thousands"),
    ("1.234;2\n", "line 1, column 1: `1.234` may hold"),
    ("1,5;2.5\n", "line 1, column 2: `2.5` has another decimal mark"),
    ("1.234,5;2\n", "no thousands separators"),
    (",a,b\n0,1.5,2.5\n", "line 2, column 1: this cell has no name in the header"),
    (",a\n0,1.5\n", "without its index"),
    ("0,1\n1.5,2.5\n", "line 1: this may be a row, or the numbers of the columns"),
    ("", "it is empty"),
    ("1e999\n", "is not a number"),
    ("1,2\0", "it is not text"),
]


def write(td, text, encoding="utf-8"):
    (td.folder / "my données.CSV").write_bytes(text.encode(encoding))
    return "my données.CSV"


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(td, name):
    assert td.run(SAME, x=write(td, VARIANTS[name])).tolist() == TABLE


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encoding(td, encoding):
    assert td.run(SAME, x=write(td, VARIANTS["header"], encoding)).tolist() == TABLE


@pytest.mark.parametrize(("text", "message"), FAULTS)
def test_fault(td, text, message):
    assert message in td.error(SAME, x=write(td, text))


@pytest.mark.parametrize(
    ("declared", "text", "shown"),
    [
        ("x", "1,2\n", "[[1, 2]]"),
        ("x", "1,2.5\n", "[[1.0, 2.5]]"),
        ("x: f32[N]", "value\n1\nNaN\n-inf\n", "[1.0, nan, -inf]"),
        ("x: u8[N]", "1,255,3.0", "[1, 255, 3]"),
        ("x: bool[N]", "TRUE,0", "[true, false]"),
        ("x: u64", "18446744073709551615", "18446744073709551615"),
        ("x: f32[N]", "\n", "[]"),
        ("x: f32[N, 2]", "a,b\n", "[]"),
    ],
)
def test_the_type_decides(td, declared, text, shown):
    assert td.output(f"fn main({declared}) {{ x }}", x=write(td, text)) == shown + "\n"


@pytest.mark.parametrize(
    ("dtype", "cell"),
    [("u8", "256"), ("i32", "1.5"), ("u64", "-1"), ("f16", "1e9"), ("i64", "9223372036854775808")],
)
def test_a_cell_must_fit(td, dtype, cell):
    message = td.error(f"fn main(x: {dtype}[N]) {{ x }}", x=write(td, f"0\n{cell}\n"))
    assert f"line 2, column 1: `{cell}` does not fit {dtype}" in message


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_what_is_written_reads_back(td, dtype):
    x = np.random.default_rng(0).integers(0, 256, 9600, np.uint8).view(dtype).reshape(-1, 4)
    name = {"f4": "f32", "f8": "f64", "i8": "i64"}[dtype]
    source = f'fn main(x) {{ save("a.csv", x); let y: {name}[M, 4] = load("a.csv"); y }}'
    td.command("run", source, x=x, options=["-o", "b.csv"])
    np.testing.assert_array_equal(np.loadtxt(td.folder / "b.csv", dtype, delimiter=","), x)


@pytest.mark.parametrize(
    ("value", "message"), [("zeros([1, 1, 1])", "at most two axes"), ("(1, 2)", "one tensor")]
)
def test_what_is_no_table(td, value, message):
    assert message in td.error(f"fn main() {{ {value} }}", options=["-o", "out.csv"])

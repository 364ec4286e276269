""".npy and .safetensors, against the libraries that define them."""

import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

IDENTITY = "fn main(x) { x }"
CODES = ["?", "u1", "i1", "i2", "i4", "i8", "u4", "u8", "f2", "f4", "f8"]
NET = """
struct Layer[I, O] { weight: f32[O, I], bias: f32[O] }
struct Net { h: list[Layer], steps: i64 }
"""


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def through_npy(td, source=IDENTITY):
    done = td.cli("run", td.write(source), "x=x.npy", "-o", "y.npy")
    return np.load(td.folder / "y.npy"), done.stderr


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(("order", "endian"), [("C", "<"), ("F", ">")])
def test_npy_types_and_layouts(td, code, order, endian):
    x = (np.arange(30 * 31 * 23) % 101).reshape(30, 31, 23).astype(code)
    np.save(td.folder / "x.npy", x.astype(endian + code, order=order))
    assert_same(through_npy(td)[0], x)


@pytest.mark.parametrize(
    ("shape", "version"), [((), (1, 0)), ((0,), (2, 0)), ((3, 0), (3, 0)), ((1,) * 16, (1, 0))]
)
def test_npy_shapes_and_versions(td, shape, version):
    x = np.full(shape, 1.5)
    with open(td.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    assert_same(through_npy(td)[0], x)


@pytest.mark.parametrize(("stored", "is_noted"), [("f8", True), ("f2", False), ("f4", False)])
def test_floats_are_converted(td, stored, is_noted):
    x = np.array([0.1, -np.inf, 1e-7], stored)
    np.save(td.folder / "x.npy", x)
    y, notes = through_npy(td, "fn main(x: f32[N]) { x }")
    assert_same(y, x.astype(np.float32))
    assert ("narrowed to f32" in notes) == is_noted


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros(3, np.int64), "holds i64[3], but f32 elements are expected"),
        (np.zeros((2, 3), np.float32), "holds f32[2, 3], but a tensor of rank 1 is expected"),
        (np.zeros(3, np.complex64), "element type `<c8`"),
        (np.zeros(3, object), "pickled Python objects"),
        (np.zeros(3, [("a", "f4")]), "element type `structured`"),
        (np.zeros((1,) * 17, np.float32), "more than the 16 axes"),
    ],
)
def test_unsuitable_npy(td, x, message):
    assert message in td.error("fn main(x: f32[N]) { x }", x=x)


def test_safetensors_types(td):
    values = tuple(np.arange(3).astype(code) for code in [*CODES, ml_dtypes.bfloat16])
    for actual, expected in zip(td.run(IDENTITY, x=values), values, strict=True):
        assert_same(actual, expected)
    data = (td.folder / "result.safetensors").read_bytes()
    length = int.from_bytes(data[:8], "little")
    for key, entry in json.loads(data[8 : 8 + length]).items():
        assert (8 + length + entry["data_offsets"][0]) % values[int(key)].itemsize == 0


def save_net(td, **changes):
    tensors = {"steps": np.array(7)}
    for i in range(11):
        tensors[f"h.{i}.weight"] = np.full((2, 3), i, np.float32)
        tensors[f"h.{i}.bias"] = np.full(2, -i, np.float32)
    tensors = {key: value for key, value in (tensors | changes).items() if value is not None}
    unused = {'é"\\\n😀': np.zeros(2, np.uint16)}
    safetensors.numpy.save_file(tensors | unused, td.folder / "net.safetensors", {"by": "{test}"})
    return tensors


def test_tree_round_trip(td):
    tensors = save_net(td)
    td.run(NET + "fn main(net: Net) { net }", net="net.safetensors")
    np.testing.assert_equal(td.read_safetensors("result.safetensors"), tensors)


def test_missing_key(td):
    save_net(td, **{"h.3.bias": None, "h.3.bais": np.zeros(2, np.float32)})
    error = td.error(NET + "fn main(net: Net) { net }", net="net.safetensors")
    assert "no tensor with the key `h.3.bias`" in error
    assert "`h.3.bais`" in error


def test_escaped_keys(td):
    entry = '{"dtype": "U8", "shape": [], "data_offsets": [%d, %d], "extra": [{}, null]}'
    header = f'{{"\\u0061": {entry % (0, 1)}, "\\ud83d\\ude00\\/": {entry % (1, 2)}}}'.encode()
    (td.folder / "s.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + b"\5\6")
    assert td.output("struct S { a: u8 }\nfn main(s: S) { s.a }", s="s.safetensors") == "5\n"
    assert "`😀/`" in td.error("struct S { b: u8 }\nfn main(s: S) { s.b }", s="s.safetensors")


def test_load_and_save(td):
    np.save(td.folder / "in.npy", np.arange(6.0).reshape(2, 3).T)
    source = """fn main(path: str) {
      let x: f32[N, 2] = load(path)
      save("out.safetensors", (x + 1, N))
      print(exists("out.safetensors"), exists("absent"))
    }"""
    assert td.output(source, path="in.npy") == "true false\n"
    saved = td.read_safetensors("out.safetensors")
    np.testing.assert_equal(saved, {"0": [[1, 4], [2, 5], [3, 6]], "1": 3})

    (td.folder / "cut.npy").write_bytes((td.folder / "in.npy").read_bytes()[:-1])
    error = td.error(source, path="cut.npy")
    assert error.startswith("program.td:2:")
    assert "`cut.npy` is not a valid .npy file: it is truncated" in error


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("tensor([1, 2])[n]", "13"),
        ("n +", "expected"),
        ("(n, n)", "write it to a .safetensors file"),
        ("bf16(n)", "NumPy has no such type"),
        ("print(n)", "returns nothing"),
        ('"text"', "is not a tensor"),
    ],
)
def test_failure_leaves_the_output_untouched(td, body, message):
    (td.folder / "out.npy").write_text("old")
    assert message in td.error(f"fn main(n: i64) {{ {body} }}", n=13, options=["-o", "out.npy"])
    assert (td.folder / "out.npy").read_text() == "old"


def test_unwritable_output_is_reported_before_running(td):
    done = td.command("run", "fn main() { print(1); 2 }", options=["-o", "no/y.npy"], status=1)
    assert "cannot write `no/y.npy`: No such file" in done.stderr
    assert done.stdout == ""


def test_output_may_replace_the_input(td):
    td.output("fn main(x: i64[N]) { x[::-1] }", x=np.arange(4), options=["-o", "x.npy"])
    assert np.load(td.folder / "x.npy").tolist() == [3, 2, 1, 0]

"""Making modules and calling their functions."""

import ast
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdc

SOURCE = """
export fn affine(x: f32[N], scale: f32 = 2.0, shift: f32 = 0.0) -> f32[N] { scale * x + shift }
export fn bump(inout x: f32[N], by: f32[N]) { x += by }
export fn pick(x: f32[N], i: i64) -> f32 { x[i] }
fn same(x) { x }
fn lambda(self: u64) { self }
"""
X = np.arange(4, dtype=np.float32)


@pytest.fixture(scope="module")
def module():
    return tdc.compile(SOURCE, name="model.td")


def test_arguments_go_by_position_name_or_default(module):
    assert_array_equal(module.affine(X), 2 * X)
    assert_array_equal(module.affine(X, 3, 0.5), 3 * X + 0.5)
    assert_array_equal(module.affine(shift=np.float32(1), x=X), 2 * X + 1)
    assert module["lambda"](self=2**64 - 1).item() == 2**64 - 1


def test_many_parameters():
    names = [f"a{i}" for i in range(20)]
    f = tdc.compile(f"fn f({', '.join(n + ': i64' for n in names)}) {{ {' + '.join(names)} }}").f
    assert f(*range(19), a19=1000) == sum(range(19)) + 1000


def test_leaves_come_back(module):
    assert module.same("héllo") == "héllo"
    assert module.same(Path("a/b")) == "a/b"
    assert module.same(None) is None
    assert module.same(True).item() is True
    assert (module.same(3).dtype, module.same(3.5).dtype) == ("i64", "f32")
    assert module.same(tdc.device("CPU:0")).type == "cpu"
    assert repr(module.same(tdc.dtype(np.int16))) == "tdc.dtype('i16')"


def test_a_declared_device_or_dtype_takes_any_spelling():
    f = tdc.compile("fn f(t: dtype, d: device) { ones([2], t).to(d) }").f
    assert f(np.int32, "/device:CPU:0").numpy().dtype == np.int32
    assert f("f16", "cpu").dtype == "f16"


def test_inout_is_written_in_place(module):
    x = np.zeros(8, np.float32)
    assert module.bump(x[::2], X) is None
    module.bump(x[4:], X)
    assert x.tolist() == [0, 0, 1, 0, 2, 1, 5, 3]


def test_into_writes_to_the_destination(module):
    out = np.empty(4, np.float32)
    module.affine.into(out, X, shift=1)
    assert_array_equal(out, 2 * X + 1)
    with pytest.raises(tdc.ArgumentError, match="destination"):
        module.affine.into(out[:3], X)


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.affine(), "`x`"),
        (lambda m: m.affine(X, 1, 2, 3), "too many arguments"),
        (lambda m: m.affine(X, x=X), "`x` is given twice"),
        (lambda m: m.affine(X, scael=1), "no parameter `scael`"),
        (lambda m: m.affine(X.astype(np.float64)), "`x`.*f64"),
        (lambda m: m.affine(X.reshape(2, 2)), "`x`"),
        (lambda m: m.affine(object()), "`x`.*class `object`"),
        (lambda m: m.affine(X, "two"), "`scale`"),
        (lambda m: m.pick(X, 2**64), "`i`.*64 bits"),
        (lambda m: m.same("a\0b"), "`x`.*NUL"),
        (lambda m: m.bump(X.copy(), X[:3]), "`by`"),
        (lambda m: m.bump(read_only(X.copy()), X), "`x`.*read-only"),
        (lambda m: m.bump(X, X), "`x`.*(overlap|share)"),
        (lambda m: m.affine.into(), "destination"),
    ],
)
def test_a_wrong_argument_is_named_and_the_module_goes_on(module, call, words):
    with pytest.raises(tdc.ArgumentError, match=words):
        call(module)
    assert module.affine(X).tolist() == [0, 2, 4, 6]


def test_a_run_time_error_has_its_place(module):
    with pytest.raises(tdc.Error, match=r"^model\.td:4:\d+: error: ") as caught:
        module.pick(X, 7)
    assert type(caught.value) is tdc.Error
    assert module.pick(X, 3) == 3


def test_a_compile_error_has_text_and_positions():
    with pytest.raises(tdc.CompileError, match=r"^<string>:2:5: error: ") as caught:
        tdc.compile("fn f(x: f32[N]) {\n    cumsun(x)\n}")
    (d,) = pickle.loads(pickle.dumps(caught.value)).diagnostics
    assert (d.file, d.line, d.column, d.length, d.is_note) == ("<string>", 2, 5, 6, False)
    assert "cumsun" in d.message
    assert "cumsum" in d.hint


def test_a_generic_function_is_checked_at_its_call():
    f = tdc.compile("fn f(x) { x.weight }").f
    with pytest.raises(tdc.CompileError, match="weight"):
        f(X)
    assert_array_equal(f({"weight": X}), X)


def test_a_module_lists_its_functions(module):
    assert list(module) == ["affine", "bump", "pick", "same", "lambda"]
    assert {"affine", "bump"} <= set(dir(module))
    assert module.pick.signature.endswith("fn pick(x: f32[N], i: i64) -> f32")
    assert module.bump.parameters[0] == ("x", "f32[N]", True, False)
    assert module.affine.parameters[1].optional
    with pytest.raises(AttributeError, match=r"no function `afine`.*affine"):
        _ = module.afine


def test_sizes_cost_two_compilations_unless_options_say_otherwise():
    for options, count in ({}, 2), ({"specialize": False}, 1):
        f = tdc.compile(SOURCE, **options).affine
        f.prepare(X)
        assert f.compile_count == 1
        for n in range(1, 21):
            assert len(f(np.ones(n, np.float32))) == n
        assert f.compile_count == count
    fixed = tdc.compile(SOURCE, sizes={"N": 4}).affine
    assert len(fixed(X)) == 4
    with pytest.raises(tdc.ArgumentError, match="`x`"):
        fixed(X[:3])
    with pytest.raises(tdc.Error, match="znver9"):
        tdc.compile(SOURCE, cpu="znver9").affine(X)


def test_the_cache_is_used_unless_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TD_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("TD_CACHE_MB")
    tdc.compile(SOURCE, cache=False).affine(X)
    assert not list(tmp_path.iterdir())
    tdc.compile(SOURCE).affine(X)
    (entry,) = tmp_path.glob("*.tdcode")
    inode = entry.stat().st_ino
    assert_array_equal(tdc.compile(SOURCE).affine(X), 2 * X)
    assert entry.stat().st_ino == inode


def test_load_finds_imports_beside_the_file(td):
    td.write("const by = 3.0", "sub/scale.td")
    td.write("import scale\nfn f(x: f32[N]) { x * scale.by }", "sub/model.td")
    assert_array_equal(tdc.load(td.folder / "sub/model.td").f(X), 3 * X)
    for missing in "no.td", "libno.so":
        with pytest.raises(tdc.Error, match=missing):
            tdc.load(td.folder / missing)


def test_load_takes_a_compiled_library(td):
    td.cli("compile", td.write(SOURCE), "-o", "libmodel.so")
    library = tdc.load(td.folder / "libmodel.so")
    assert list(library) == ["affine", "bump", "pick"]
    with pytest.raises(tdc.Error, match=r"program\.td:4:"):
        library.pick(X, 9)
    with pytest.raises(tdc.ArgumentError, match="`x`"):
        library.affine(X.astype(np.int32))
    y = library.affine(X, shift=1)
    library.bump(y, X)
    del library
    assert_allclose(y, 3 * X + 1)
    with pytest.raises(tdc.ArgumentError, match="compiled already"):
        tdc.load(td.folder / "libmodel.so", sizes={"N": 4})


def test_the_example(td, script):
    output = script(f"import runpy; runpy.run_path({str(td.root / 'examples/regression.py')!r})")
    assert output.splitlines()[-1] == "weights [2.0, -1.0, 0.5], bias 3.0"


def test_the_stubs_declare_what_the_extension_has(td):
    def declared(body):
        names = {getattr(node, "name", None) or node.target.id for node in body}
        return {name for name in names if not name.startswith("__")}

    def present(namespace):
        return {name for name in vars(namespace) if not name.startswith("__")}

    stub = ast.parse((td.root / "python/tdc/_core.pyi").read_text()).body
    stub = [node for node in stub if not isinstance(node, ast.ImportFrom)]
    assert declared(stub) == present(tdc._core)
    for node in stub:
        if isinstance(node, ast.ClassDef):
            assert declared(node.body) == present(getattr(tdc._core, node.name))


def test_a_destination_is_preferred_to_a_dead_tensor():
    scaled = tdc.compile("fn f(x: f32[N]) { let y = cumsum(x); y / max(y) }").f
    x, out = np.ones(100_000, np.float32), np.zeros(100_000, np.float32)
    wanted = np.float32(np.arange(1, len(x) + 1)) / np.float32(len(x))
    for _ in range(3):
        scaled.into(out, x)
        assert_array_equal(out, wanted)
        assert_array_equal(scaled(x), wanted)

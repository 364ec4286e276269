"""Containers as arguments, as results and through `tdc.to`."""

import collections
import dataclasses
import pickle
import types
from typing import NamedTuple

import numpy as np
import pytest

import tdc

SOURCE = """
struct Layer[N] { weight: f32[N], bias: f32 }
struct Model { layers: list[Layer], scale: f32 }
struct Odd { lambda: f32, _hidden: f32, count: i64 }
fn total(m: Model) -> f32 {
    var t = 0.0
    for layer in m.layers { t += sum(layer.weight) + layer.bias }
    t * m.scale
}
fn grow(inout layer: Layer) { layer.weight *= 2 }
fn make(x: f32[N]) { (Layer(weight=x, bias=1.0), [x, 2 * x]) }
fn odd(o: Odd) -> Odd { o }
"""
W = np.arange(3, dtype=np.float32)


class Layer(NamedTuple):
    bias: object
    weight: object


@dataclasses.dataclass(frozen=True, slots=True)
class Model:
    layers: object
    scale: float = 2.0


@pytest.fixture(scope="module")
def module():
    return tdc.compile(SOURCE)


@pytest.mark.parametrize(
    "model",
    [
        Model([Layer(1.0, W), Layer(2, W)]),
        {"scale": 2, "layers": ({"weight": W, "bias": 1}, Layer(2, W))},
        ([(W, 1.0), (W, 2.0)], 2.0),
        collections.OrderedDict(
            {"layers.0.weight": W, "layers.0.bias": 1, "layers.1.weight": W, "layers.1.bias": 2},
            scale=2,
        ),
        types.MappingProxyType({"layers": [Layer(3, 2 * W)], "scale": 2}),
    ],
)
def test_a_struct_is_taken_from_any_container(module, model):
    assert module.total(model) == 18


def test_inout_reaches_into_a_tree(module):
    layer = Layer(np.zeros((), np.float32), W.copy())
    module.grow(layer)
    assert layer.weight.tolist() == [0, 2, 4]


def test_structs_come_back_as_named_tuples(module):
    layer, both = module.make(W)
    assert (type(layer).__name__, layer._fields) == ("Layer", ("weight", "bias"))
    assert type(layer) is type(module.make(W)[0])
    assert type(both) is list
    assert module.total(Model([pickle.loads(pickle.dumps(layer))])) == 8


def test_fields_that_python_forbids_keep_their_names(module):
    odd = module.odd(module.odd({"lambda": 1, "_hidden": 2, "count": 3}))
    assert (getattr(odd, "lambda"), odd._hidden, odd.count) == (1, 2, 3)
    assert module.odd(tdc.to(odd, "cpu")) == (1, 2, 3)


def test_a_fault_in_a_tree_is_placed(module):
    endless = []
    endless.append(endless)
    for model, words in [
        (Model([Layer(1, W), Layer(1, {W.size})]), r"`m\.layers\[1\]\.weight`.*`set`"),
        (Model([Layer(1, W.astype(np.int32))]), r"weight.*i32"),
        ({"layers": []}, "scale"),
        ({1: W}, "`m`.*keys must be strings"),
        (Model(endless), "holds itself"),
    ]:
        with pytest.raises(tdc.ArgumentError, match=words):
            module.total(model)


def test_to_keeps_every_class_and_changes_nothing():
    class Pair(tuple):
        pass

    tree = collections.OrderedDict(
        model=Model([Layer(1.0, W)], 3.0),
        counts=collections.defaultdict(list, a=W),
        fixed=types.MappingProxyType({"w": W}),
        rest=Pair(("text", None, {1}, collections.deque([W], maxlen=5), tdc.Tensor(W))),
    )
    moved = tdc.to(tree, "CPU")
    assert (type(moved), list(moved)) == (type(tree), list(tree))
    assert all(type(moved[key]) is type(tree[key]) for key in tree)
    (layer,) = moved["model"].layers
    assert (type(layer), layer.bias, moved["model"].scale) == (Layer, 1.0, 3.0)
    for tensor in layer.weight, moved["counts"]["a"], moved["fixed"]["w"], moved["rest"][3][0]:
        assert type(tensor) is tdc.Tensor
        assert np.shares_memory(tensor, W)
    assert (moved["counts"].default_factory, moved["rest"][3].maxlen) == (list, 5)
    assert all(moved["rest"][i] is tree["rest"][i] for i in (0, 1, 2, 4))
    assert tree["model"].layers[0].weight is tree["counts"]["a"] is tree["rest"][3][0] is W
    with pytest.raises(tdc.Error, match="cuda:127"):
        tdc.to(tree, 127)


def test_a_mapped_file_is_a_model_at_any_alignment(tmp_path):
    header = b'{"weight":{"dtype":"F32","shape":[3],"data_offsets":[0,12]}}'
    module = tdc.compile("struct M { weight: f32[_] }\nfn twice(m: M) { 2 * m.weight }")
    for padding in range(4):
        path, text = tmp_path / f"{padding}.safetensors", header + b" " * padding
        path.write_bytes(len(text).to_bytes(8, "little") + text + np.float32([1, 2, 3]).tobytes())
        model = tdc.map_file(path)
        assert module.twice(model).numpy().tolist() == [2, 4, 6]
        assert not model["weight"].numpy().flags.writeable
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(tdc.Error, match=r"3\.safetensors"):
        tdc.map_file(path)

"""The examples' models, made small and given random weights, against NumPy."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

from support import BUILD, ROOT, unsanitized

sys.path += [str(ROOT / "tests" / "library"), str(BUILD / "python")]

import nn_reference as nn

GPT2, RESNET = ROOT / "examples/gpt2/gpt2.td", ROOT / "examples/resnet/resnet.td"
LAYERS, HEADS, WIDTH, TOKENS, CONTEXT = 2, 3, 24, 101, 20


def example(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, ROOT / "examples" / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def random_weights(shapes):
    rng = np.random.default_rng(0)
    return {key: np.float32(0.3 * rng.standard_normal(shape)) for key, shape in shapes.items()}


def gpt2_weights():
    c = WIDTH
    shapes = {"wte.weight": (TOKENS, c), "wpe.weight": (CONTEXT, c)}
    layers = {"ln_f": (c,)}
    for i in range(LAYERS):
        layers |= {f"h.{i}.ln_1": (c,), f"h.{i}.ln_2": (c,)}
        layers |= {f"h.{i}.attn.c_attn": (c, 3 * c), f"h.{i}.attn.c_proj": (c, c)}
        layers |= {f"h.{i}.mlp.c_fc": (c, 4 * c), f"h.{i}.mlp.c_proj": (4 * c, c)}
        shapes[f"h.{i}.attn.bias"] = (1, 1, CONTEXT, CONTEXT)  # Published, and unused.
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return random_weights(shapes)


def gpt2_logits(weights, tokens):
    w = {key: np.float64(x) for key, x in weights.items()}

    def dense(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def normalised(x, name):
        return nn.layer_norm(x, w[f"{name}.weight"], w[f"{name}.bias"])

    x = w["wte.weight"][tokens] + w["wpe.weight"][: len(tokens)]
    for h in (f"h.{i}" for i in range(LAYERS)):
        parts = dense(normalised(x, f"{h}.ln_1"), f"{h}.attn.c_attn")
        q, k, v = parts.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
        y = nn.attention(q, k, v, causal=True).transpose(1, 0, 2).reshape(x.shape)
        x = x + dense(y, f"{h}.attn.c_proj")
        y = nn.gelu(dense(normalised(x, f"{h}.ln_2"), f"{h}.mlp.c_fc"), approximate="tanh")
        x = x + dense(y, f"{h}.mlp.c_proj")
    return normalised(x, "ln_f") @ w["wte.weight"].T


@unsanitized
def test_gpt2_in_both_hosts(tmp_path):
    generate, weights, prompt = example("gpt2/generate.py"), gpt2_weights(), [7, 100, 0, 31]
    checkpoint = tmp_path / "model.safetensors"
    save_file(weights, checkpoint)
    text = list(prompt)
    while len(text) < CONTEXT:
        text.append(int(gpt2_logits(weights, text)[-1].argmax()))
    wanted, count = text[len(prompt) :], CONTEXT - len(prompt)

    model = generate.Gpt2(checkpoint, HEADS, CONTEXT)
    assert list(model.generate(prompt, count)) == wanted
    assert model.module.read_token.compile_count == 1
    assert generate.generate_in_c(checkpoint, LAYERS, HEADS, prompt, count) == wanted
    with pytest.raises(generate.tdc.Error, match="longer than the model's context"):
        list(model.generate(prompt, count + 1))

    likeliest = set(np.argsort(-gpt2_logits(weights, prompt)[-1])[:3])
    generate.tdc.manual_seed(0)
    assert {next(model.generate(prompt, 1, 3, 10.0)) for _ in range(40)} == likeliest


def test_gpt2_logits(td):
    source = f"""
        from "{GPT2}" import Gpt2, all_logits, new_cache
        fn main(model: Gpt2, tokens: i64[_]) {{
          var cache = new_cache(model, {HEADS}, {CONTEXT})
          all_logits(model, cache, tokens)
        }}"""
    weights, tokens = gpt2_weights(), np.arange(3, 90, 7)
    logits = td.run(source, model=weights, tokens=tokens)
    assert_allclose(logits, gpt2_logits(weights, tokens), atol=1e-5)


@pytest.mark.parametrize("key", ["h.1.mlp.c_fc.bias", "h.0.attn.c_proj.weight", "ln_f.weight"])
@pytest.mark.parametrize("fault", ["missing", "shape"])
def test_a_faulty_checkpoint_is_refused_by_key(td, key, fault):
    weights = gpt2_weights()
    shorter = weights.pop(key)[1:]
    if fault == "shape":
        weights[key] = shorter
    assert key in td.error(GPT2, entry="new_cache", model=weights, heads=HEADS, room=4)


def resnet_weights():
    convolutions, channels = {("conv1", "bn1"): (4, 3, 7, 7)}, 4
    for stage in range(1, 5):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            before, channels = channels, 4 * stage
            convolutions[f"{block}.conv1", f"{block}.bn1"] = (channels, before, 3, 3)
            convolutions[f"{block}.conv2", f"{block}.bn2"] = (channels, channels, 3, 3)
            if before != channels:
                names = (f"{block}.downsample.0", f"{block}.downsample.1")
                convolutions[names] = (channels, before, 1, 1)
    shapes = {"fc.weight": (10, channels), "fc.bias": (10,)}
    for (conv, norm), shape in convolutions.items():
        shapes[f"{conv}.weight"] = shape
        shapes |= {f"{norm}.{field}": shape[:1] for field in nn.BatchNorm._fields[:4]}
    weights = random_weights(shapes)
    for _, norm in convolutions:
        weights[f"{norm}.running_var"] += 2
        weights[f"{norm}.num_batches_tracked"] = np.int64(1)
    return weights


def resnet_logits(w, images):
    def convolve(x, conv, norm, stride=1):
        weight = np.float64(w[f"{conv}.weight"])
        layer = nn.BatchNorm(*(w[f"{norm}.{field}"] for field in nn.BatchNorm._fields))
        return nn.batch_norm(nn.conv2d(x, weight, None, stride, weight.shape[-1] // 2), layer)[0]

    x = nn.max_pool2d(nn.relu(convolve(np.float64(images), "conv1", "bn1", 2)), 3, 2, 1)
    for block in (f"layer{stage}.{i}" for stage in range(1, 5) for i in range(2)):
        shrinks = f"{block}.downsample.0.weight" in w
        y = nn.relu(convolve(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        if shrinks:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = nn.relu(convolve(y, f"{block}.conv2", f"{block}.bn2") + x)
    return x.mean(axis=(2, 3)) @ w["fc.weight"].T + w["fc.bias"]


def test_resnet(td):
    weights, images = resnet_weights(), random_weights({"": (2, 3, 45, 70)})[""]
    logits = td.run(RESNET, entry="classify", net=weights, images=images)
    assert_allclose(logits, resnet_logits(weights, images), atol=1e-5)


def test_digits_learns_and_resumes(tmp_path, noisy_digits):
    train = example("digits/train.py")
    losses, accuracy = train.train(tmp_path, "whole.safetensors", 4)
    assert accuracy > 0.95
    halves = [train.train(tmp_path, "resumed.safetensors", epochs)[0] for epochs in (2, 4)]
    assert np.concatenate(halves).tobytes() == losses.tobytes()
    whole, resumed = (tmp_path / f"{run}.safetensors" for run in ("whole", "resumed"))
    assert whole.read_bytes() == resumed.read_bytes()
    assert load_file(whole)["net.bn2.num_batches_tracked"] == len(losses)

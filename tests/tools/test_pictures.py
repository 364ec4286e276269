"""PNG files, against Pillow."""

import numpy as np
import pytest
from PIL import Image

SAME = "fn main(x) { x }"
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)


def picture(td, mode):
    image = Image.fromarray(PIXELS).convert("RGB" if mode == "P" else "RGBA").convert(mode)
    image.save(td.folder / "in.PNG", "png")
    return image


@pytest.mark.parametrize(
    ("mode", "as_read"), [*((m, m) for m in ("L", "LA", "RGB", "RGBA")), ("P", "RGB"), ("1", "L")]
)
def test_round_trip(td, mode, as_read):
    wanted = np.asarray(picture(td, mode).convert(as_read))
    np.testing.assert_array_equal(td.run(SAME, x="in.PNG"), wanted, strict=True)
    td.command("run", SAME, x="in.PNG", options=["-o", "out.png"])
    np.testing.assert_array_equal(Image.open(td.folder / "out.png"), wanted)


@pytest.mark.parametrize(
    ("mode", "declared", "as_read"),
    [
        ("RGBA", "u8[H, W, 3]", "RGB"),
        ("L", "u8[H, W, 3]", "RGB"),
        ("RGB", "u8[H, W, 4]", "RGBA"),
        ("RGB", "u8[H, W]", "L"),
    ],
)
def test_the_type_chooses_the_channels(td, mode, declared, as_read):
    wanted = np.asarray(picture(td, mode).convert(as_read), int)
    np.testing.assert_allclose(
        td.run(f"fn main(x: {declared}) {{ x }}", x="in.PNG"), wanted, atol=as_read == "L"
    )


def test_floats_run_from_0_to_1(td):
    Image.fromarray(np.array([[0, 13107, 65535]], np.uint16)).save(td.folder / "deep.png")
    assert td.output("fn main(x: f32[H, W]) { x }", x="deep.png") == "[[0.0, 0.2, 1.0]]\n"
    done = td.command("run", "fn main() { tensor([[-1, 0.2, 7, nan]]) }", options=["-o", "out.png"])
    assert "3 values are not between 0 and 1" in done.stderr
    assert np.asarray(Image.open(td.folder / "out.png")).tolist() == [[0, 51, 255, 0]]


def test_refusals(td):
    picture(td, "RGB")
    whole = (td.folder / "in.PNG").read_bytes()
    (td.folder / "cut.png").write_bytes(whole[:60])
    for name in ("cut.png", "absent.png", td.write("no picture at all", "text.png")):
        assert f"cannot read `{name}` as a picture" in td.error(SAME, x=name)
    assert "1 to 4 channels" in td.error("fn main() { zeros([3, 8, 8]) }", options=["-o", "in.PNG"])
    assert (td.folder / "in.PNG").read_bytes() == whole

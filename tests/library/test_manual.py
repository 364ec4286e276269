"""The code in the README and the manual does what they say, and the manual names the library."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    name: (ROOT / "docs" / f"{name}.md").read_text()
    for name in ("language", "gradients", "distributed")
}
MANUAL = "".join(PAGES.values())
PAGES["readme"] = (ROOT / "README.md").read_text()
BLOCKS = {
    f"{name}{page.count(chr(10), 0, block.start()) + 1}": block[1]
    for name, page in PAGES.items()
    for block in re.finditer(r"^```td\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
}


@pytest.mark.parametrize("place", BLOCKS)
def test_block(td, place):
    source = BLOCKS[place]
    errors = re.findall(r"# error: (.*)", source)
    report = td.cli("check", td.write(source), status=1 if errors else 0).stderr
    for error in errors:
        assert f"error: {error}" in report
    if "fn main()" in source and not errors:
        assert td.output(source).splitlines() == re.findall(r"# prints (.*)", source)
    if 'test "' in source:
        td.cli("test", "program.td")


def test_every_public_name_has_a_comment_and_is_in_the_manual():
    source = "".join(path.read_text() for path in (ROOT / "stdlib").rglob("*.td"))
    public = re.findall(r"^(.*)\n(?:fn|struct) ([A-Za-z]\w*)", source, re.MULTILINE)
    assert len(public) > 100
    assert [name for above, name in public if not above.startswith("# ")] == []
    assert [name for _, name in public if not re.search(rf"[` ]{name}[`( \[]", MANUAL)] == []

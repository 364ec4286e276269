"""Prints docs/library.md, from the comments in stdlib/. `make docs` writes it."""

import re
from pathlib import Path

STDLIB = Path(__file__).resolve().parents[1] / "stdlib"
HEAD = """# The library

<!-- `make docs` writes this page from the comments in stdlib/. Change those. -->

The names of `core` are always in scope, and the other modules need an `import`. Arguments and
results are NumPy 2's in `core`, and PyTorch's in `nn` and `optim`, apart from
[the dtype rules](language.md#numbers) and what is said here. `axis` and `keepdims` must be given by
name, and a negative axis counts from the last. A shape is a list, a tuple or one integer.
[The language](language.md#built-in-functions) has the functions that are built in.
"""
ITEM = re.compile(
    r"((?:^#.*\n)+)^(?:fn (?P<fn>[a-z]\w*|Generator)(?P<parameters>\((?s:.*?)\))(?: -> [^{]*)? \{"
    r"|struct (?P<struct>[A-Z](?s:.*?)\})|const (?P<const>[a-z]\w*))",
    re.MULTILINE,
)


def prose(comment: str) -> str:
    return " ".join(line[1:].strip() for line in comment.splitlines()).replace("  ", " ")


def row(item: re.Match[str]) -> str:
    code = item["struct"] or item["const"] or item["fn"] + item["parameters"]
    code = " ".join(code.split()).replace(", }", " }")
    return (
        "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{code}`", prose(item[1]))) + " |"
    )


def section(path: Path) -> str:
    """A file opens with a comment, whose first paragraph is for users."""
    text = path.read_text()
    rows = [row(item) for item in ITEM.finditer(text)]
    title = ": ".join(path.relative_to(STDLIB).with_suffix("").parts)
    opening = re.match(r"(?:# .*\n)*", text)
    assert opening
    table = "\n".join(["| Name | Meaning |", "| --- | --- |", *rows])
    return f"\n## {title}\n\n{prose(opening[0])}\n\n{table}\n" if rows else ""


def reference() -> str:
    paths = sorted(STDLIB.rglob("*.td"), key=lambda path: (path.parent == STDLIB, path))
    return HEAD + "".join(map(section, paths))


if __name__ == "__main__":
    print(reference(), end="")

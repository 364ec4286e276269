"""What grammar/ tells other tools, against the compiler's own scanner and parser."""

import functools
import itertools
import json
import random
import re
import shutil
import subprocess
import sys

import pytest

from support import ROOT

RESERVED = set(
    re.findall(r'^ +"([a-z]+)" +\{', (ROOT / "grammar/tokens.re").read_text(), re.MULTILINE)
)
TOKEN = re.compile(
    r'#.*|"(?:[^"\\]|\\.)*"|0x\w+|\d[\d_]*(?:\.\d[\d_]*)?(?:[eE][+-]?\d+)?|\w+|\.{1,3}|->'
    r"|(?:\*\*|//|<<|>>|[-+*/%@&|^<>=!])=?|\S"
)
CLASSES = {
    "NAME": lambda t: CLASSES["WORD"](t) and t not in RESERVED,
    "WORD": lambda t: t != "_" and re.fullmatch(r"[A-Za-z_]\w*", t),
    "INT": lambda t: re.fullmatch(r"0x\w+|\d[\d_]*", t),
    "FLOAT": lambda t: t[0].isdigit() and not CLASSES["INT"](t),
    "STRING": lambda t: t[0] == '"',
}
# Rules that the parser keeps and an EBNF cannot state.
BEYOND_THE_GRAMMAR = re.compile(
    "not in the body of a loop|cannot leave|follows a named|without a name"
    "|only one `...`|`...` appears"
)


def read_ebnf():
    """Each rule as a string, or a tuple that starts with "any", "all", "maybe" or "many"."""
    text = re.sub(r"\(\*.*?\*\)", "", (ROOT / "grammar/td.ebnf").read_text(), flags=re.DOTALL)
    tokens = re.findall(r'"[^"]*"|\w+|,[+*]|\S', text)[::-1]

    def alternatives():
        options = [[]]
        while (token := tokens.pop()) not in ";)]}":
            if token == "|":
                options.append([])
            elif token in [",+", ",*"]:
                item = options[-1].pop()
                some = ("all", item, ("many", ("all", '","', item)), ("maybe", '","'))
                options[-1].append(some if token == ",+" else ("maybe", some))
            elif token in "([{":
                options[-1].append(({"(": "all", "[": "maybe", "{": "many"}[token], alternatives()))
            else:
                options[-1].append(token)
        return ("any", *(("all", *option) for option in options))

    rules = {}
    while tokens:
        name, _ = tokens.pop(), tokens.pop()
        rules[name] = alternatives()
    return rules


RULES = read_ebnf()
sys.setrecursionlimit(20000)


def is_in_the_grammar(text):
    """Line ends and semicolons are left out, which can only admit more."""
    tokens = [t for t in TOKEN.findall(text) if t[0] not in "#;"]

    @functools.cache
    def ends(rule, at):
        if isinstance(rule, str):
            if rule in RULES:
                return ends(RULES[rule], at)
            fits = at < len(tokens) and CLASSES.get(rule, rule[1:-1].__eq__)(tokens[at])
            return {at + 1} if fits else set()
        kind, *parts = rule
        if kind == "any":
            return set().union(*(ends(part, at) for part in parts))
        found = latest = {at}
        for part in itertools.cycle(parts) if kind == "many" else parts:
            latest = set().union(*(ends(part, start) for start in latest))
            if kind == "many" and latest <= found:
                break
            found = latest if kind == "all" else found | latest
        return found

    return len(tokens) in ends("file", 0)


def sentence(rng, rule, names, depth=0):
    """Deep down, it leaves out what it may, and takes the first choice or else a plain one."""
    is_deep = depth > 4
    if isinstance(rule, str):
        if rule not in RULES:
            samples = {"INT": "7", "FLOAT": "2.5E+3", "STRING": '"s"'}
            return [
                f"n{next(names)}" if rule in ("NAME", "WORD") else samples.get(rule, rule[1:-1])
            ]
        if is_deep and rule in ("expr", "type", "pattern", "place", "prefix", "negation"):
            return [f"n{next(names)}"]
        nests = rule in ("expr", "type", "pattern", "place", "block", "lambda")
        tokens = sentence(rng, RULES[rule], names, depth + nests)
        return (
            ["(", *tokens, ")"]
            if rule == "lambda" or (rule == "primary" and tokens[0] == "cuda")
            else tokens + [";"] * (rule in ("item", "statement"))
        )
    kind, *parts = rule
    if kind == "any":
        parts = [rng.choice(parts)]
    elif kind != "all":
        chance = 0.12 if kind == "many" and parts[0] != ("any", ("all", "statement")) else 0.5
        parts *= (not is_deep and rng.random() < chance) * rng.choice(
            [1, 1, 2] if kind == "many" else [1]
        )
    return [token for part in parts for token in sentence(rng, part, names, depth)]


def syntax_errors(td, texts):
    for number, text in enumerate(texts):
        td.write(text, f"{number}.td")
    report = td.cli("fmt", ".", status=None).stderr
    return {
        int(number): error
        for number, error in re.findall(r"(\d+)\.td:\d+:\d+: error: (.*)", report)
    }


@pytest.fixture(scope="module")
def sentences():
    rng = random.Random(0)
    return [sentence(rng, "item", itertools.count()) for _ in range(800)]


def test_the_parser_accepts_what_the_grammar_makes(td, sentences):
    texts = [" ".join(tokens) for tokens in sentences]
    errors = syntax_errors(td, texts)
    unexplained = [
        (texts[n], error) for n, error in errors.items() if not BEYOND_THE_GRAMMAR.search(error)
    ]
    assert sorted(unexplained, key=lambda pair: len(pair[0]))[:6] == []
    assert len(errors) < len(texts) / 4


def test_the_grammar_admits_what_the_parser_accepts(td, sentences):
    rng, texts = random.Random(1), []
    vocabulary = sorted(
        {token for tokens in sentences for token in tokens if not token[-1].isdigit()}
    )
    for tokens in (tokens for tokens in sentences * 3 if len(tokens) < 60):
        at = rng.randrange(len(tokens))
        changed = [
            *tokens[:at],
            *rng.sample(vocabulary, rng.randrange(2)),
            *tokens[at + rng.randrange(2) :],
        ]
        texts.append(" ".join(changed))
    errors = syntax_errors(td, texts)
    assert [
        text for n, text in enumerate(texts) if n not in errors and not is_in_the_grammar(text)
    ] == []
    assert not is_in_the_grammar("fn f( {}")
    for path in ROOT.glob("examples/**/*.td"):
        assert is_in_the_grammar(path.read_text()), path


SAMPLE = 'fn f(x: f32[N] on cpu) { "a # \\" b" + 1.5e-3 }  # c'


def test_textmate():
    patterns = json.loads((ROOT / "grammar/td.tmLanguage.json").read_text())["patterns"]
    scanner = re.compile("|".join(f"({pattern['match']})" for pattern in patterns))

    def scopes(text):
        return {
            m[0]: patterns[m.lastindex - 1]["name"].split(".")[0] for m in scanner.finditer(text)
        }

    assert set(scopes(" ".join(RESERVED))) == RESERVED
    assert " ".join(scopes(SAMPLE).values()) == (
        "keyword entity support entity keyword constant string keyword constant comment"
    )


def test_vim(td):
    listed = re.findall(
        r"^syntax keyword \w+ (.*)", (ROOT / "grammar/td.vim").read_text(), re.MULTILINE
    )
    assert set(" ".join(listed).split()) >= RESERVED
    if not (editor := shutil.which("nvim") or shutil.which("vim")):
        pytest.skip("it needs Vim or Neovim")
    names = "map(range(1, col('$')), 'synIDattr(synID(1, v:val, 1), \"name\")[2:]')"
    groups = f"uniq(filter({names}, 'len(v:val)'))"
    commands = [f"source {ROOT}/grammar/td.vim", f"call writefile({groups}, 'groups')", "quit"]
    options = ["-u", "NONE", "-i", "NONE", "-N", "-es", *(f"+{command}" for command in commands)]
    subprocess.run([editor, *options, td.write(SAMPLE)], cwd=td.folder, check=True, timeout=60)
    assert " ".join((td.folder / "groups").read_text().split()) == (
        "Keyword Function Type Keyword Constant String Number Comment"
    )

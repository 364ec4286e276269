"""tdc repl."""

import time

import pytest
from terminal import Terminal

# What is typed, and the last thing that it shows.
TALKS = {
    "tensors": ("let a = tensor([1.0, 2.0])\na * 2", "[2.0, 4.0]  # f32[2] on cpu"),
    "variables": ("var n = 1\nfor i in range(3) {\n  n += i\n}\nn", "4  # i64 on cpu"),
    "a size of 1 still stretches": (
        "let a = ones([1])\na + ones([2])",
        "[2.0, 2.0]  # f32[2] on cpu",
    ),
    "constants": (
        "let k = 0; let w = 0.1\nsum(f64(ones([2, 1])) * w, axis=k)",
        "[0.2]  # f64[1] on cpu",
    ),
    "definitions": (
        "fn f(x) { 1 }\nfn g(x) { f(x) }\nfn f(x) {\n  x +\n  1\n}\ng(2)",
        "3  # i64 on cpu",
    ),
    "closures": ("var a = 1\nlet (f, b) = (|x| x + a, 2)\na = 5\nf(b) + a", "8  # i64 on cpu"),
    "a draw is made once": ("let a = rand([9])\nlet b = a\nall(a == b)", "true  # bool on cpu"),
    "generators": (
        "let g = Generator(1)\nrand([1], generator=g)\nrand([], generator=g)",
        "0.27931088  # f32 on cpu",
    ),
    "structs": (
        "var n = nn.init_batch_norm(1)\nn = map_params(|p| p + 1, n)\nn.bias + n.running_mean",
        "[1.0]  # f32[1] on cpu",
    ),
    "trees": ('let t = ([ones([1])], "s")\nt', '([[1.0]], "s")  # (list[f32[1] on cpu, 1], str)'),
    "inout": ("fn bump(inout x) { x += 1 }\nvar a = 1\nbump(a)\na", "2  # i64 on cpu"),
    "imports": ("from nn import relu, silu\nconst K = -1.0\nrelu(K)", "0.0  # f32 on cpu"),
    "files": ('save("a.npy", [1.0])\nlet a: f32[N] = load("a.npy")\na', "[1.0]  # f32[1] on cpu"),
    "words that open items": (
        "fn\tf() { 1 }\nlet (from, test) = (2, 3)\ntest * 2\nfrom + test + f()",
        "6  # i64 on cpu",
    ),
    "a definition hides one name of a let": (
        "let (a, b) = (1, 2)\nfn a() { 5 }\na() + b",
        "7  # i64 on cpu",
    ),
    "a definition leaves captures alone": (
        "let j = 2\nvar k = 10\nlet f = |x| x * j * k\nconst j = 3\nfn k() { 4 }\nf(1) + j + k()",
        "27  # i64 on cpu",
    ),
    "functions": ("# A comment.\n\ngrad(|x| x)", "<function>"),
}


@pytest.mark.parametrize("name", TALKS)
def test_talk(td, name):
    typed, shown = TALKS[name]
    done = td.cli("repl", input=typed)
    assert (done.stderr, done.stdout.splitlines()[-1]) == ("", shown)


def test_an_error_loses_nothing(td):
    faults = [
        "{ a += 1; a[f(a[1])] }",
        "let a = b",
        "fn f(x: f32) { y }",
        "a +* 1",
        ")",
        "'",
        "return 1",
    ]
    done = td.cli(
        "repl", input="\n".join(["var a = tensor([1, 2])", "fn f(x) { x }", *faults, "f(a)", "f("])
    )
    assert done.stdout == "[1, 2]  # i64[2] on cpu\n"
    assert done.stderr.count("error: ") == len(faults) + 1
    assert "<input>:1:9: error: unknown name `b`\n   1 | let a = b\n" in done.stderr


def test_values_stay_on_their_gpu(gpu):
    done = gpu.cli(
        "repl", "--device", "cuda", input="let a = arange(3)\nlet s = sum(a)\n(a + s, a.cpu())"
    )
    assert done.stdout == "([3, 4, 5], [0, 1, 2])  # (i64[3] on cuda:0, i64[3] on cpu)\n"


def say(terminal, keys):
    terminal.expect("td> ")
    # Keys that come before the editor has the terminal are the driver's to interpret.
    time.sleep(0.2)
    terminal.type(keys)


def test_editing_history_and_ctrl_c(td):
    terminal = Terminal(td, "repl")
    say(terminal, "var n = 40\r")
    say(terminal, " + 2\x01n\r")  # Ctrl-A goes to the start of the line.
    terminal.expect("42  # i64 on cpu")
    say(terminal, "while n > 0 { if n == 40 { print(n * 3) }; n = n % 7 + 1 }\r")
    terminal.expect("120")
    terminal.type("\x03")
    terminal.expect("interrupted")
    say(terminal, "fn half(\r")
    terminal.expect("... ")
    time.sleep(0.2)
    terminal.type("\x03")
    say(terminal, "n + 7 * 100\r")
    terminal.expect("740  #")
    say(terminal, "\x04")
    assert terminal.wait() == 0

    terminal = Terminal(td, "repl")
    say(terminal, "let n = 1\r")
    say(terminal, "\x10\x10\r")  # Ctrl-P goes back, as far as the last time's lines.
    terminal.expect("701  #")
    say(terminal, "exit\r")
    assert terminal.wait() == 0

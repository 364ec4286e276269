"""Writes a td expression as Python that runs on numpy_td.py. It shares no code with the compiler.

It knows the part of the language that the generator writes. A tree is a tuple, with its kind first.
"""

import itertools
import re

TOKEN = re.compile(r'"[^"]*"|\d+(?:\.\d+)?(?:e-?\d+)?|\w+|\.\.\.|\*\*|//|<<|>>|[-+*<>=!]=|\n|\S')
LEVELS = ["or", "and", "not", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // % @"]
LITERALS = {"true": "True", "false": "False", "none": "None"}


class Parser:
    def __init__(self, text):
        self.tokens = [";" if t == "\n" else t for t in TOKEN.findall(text)] + ["", ""]
        self.at = 0

    def peek(self, ahead=0):
        return self.tokens[self.at + ahead]

    def take(self, *expected):
        assert not expected or self.peek() in expected, (expected, self.tokens[self.at :][:9])
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, token):
        return self.peek() == token and self.take()

    def items(self, close, item):
        found = []
        while not self.accept(close):
            found.append(item())
            self.accept(",")
        return found

    def expression(self, level=0):
        if level == len(LEVELS):
            return self.prefix()
        if LEVELS[level] == "not":
            is_negated = self.accept("not")
            return ("not", self.expression(level)) if is_negated else self.expression(level + 1)
        left = self.expression(level + 1)
        while self.peek() in LEVELS[level].split():
            left = ("binary", self.take(), left, self.expression(level + 1))
        return left

    def prefix(self):
        if self.peek() in ("-", "~"):
            return ("unary", self.take(), self.prefix())
        tree = self.primary()
        while self.peek() in ("(", "[", "."):
            opener = self.take()
            if opener == "(":
                tree = ("call", tree, self.items(")", self.argument))
            elif opener == "[":
                tree = ("index", tree, self.items("]", self.slot))
            else:
                tree = ("field", tree, self.take())
        return ("binary", "**", tree, self.prefix()) if self.accept("**") else tree

    def argument(self):
        if self.peek(1) == "=":
            return ("named", self.take(), self.take("=") and self.expression())
        return self.element()

    def element(self):
        body, indices = self.expression(), []
        while self.accept("," if indices else "for"):
            indices.append((self.take(), self.expression() if self.accept("<") else None))
        return ("tensor_for", body, indices) if indices else body

    def slot(self):
        if self.accept("..."):
            return ("literal", "...")
        parts = []
        while not parts or self.accept(":"):
            parts.append(None if self.peek() in (":", ",", "]") else self.expression())
        return parts[0] if len(parts) == 1 else ("slice", [*parts, None][:3])

    def primary(self):
        if self.peek() == "{":
            return self.block()
        token = self.take()
        if token == "(":
            items = self.items(")", self.element)
            return items[0] if len(items) == 1 else ("tuple", items)
        if token == "[":
            return ("list", self.items("]", self.expression))
        if token == "if":
            condition, then = self.expression(), self.block()
            return ("if", condition, then, self.primary() if self.accept("else") else None)
        if token in LITERALS or token[0] in '"0123456789':
            return ("literal", LITERALS.get(token, token))
        return ("name", token)

    def block(self):
        self.take("{")
        statements = []
        while not self.accept("}"):
            if not self.accept(";"):
                statements.append(self.statement())
        return ("block", statements)

    def statement(self):
        if self.peek() in ("let", "var"):
            kind, name = self.take(), self.take()
            if self.accept(":"):
                self.expression()
            self.take("=")
            return (kind, name, self.expression())
        if self.accept("for"):
            return ("for", self.take(), self.take("in") and self.expression(), self.block())
        if self.accept("while"):
            return ("while", self.expression(), self.block())
        if self.peek() in ("break", "continue"):
            return ("jump", self.take())
        tree = self.expression()
        if self.peek() in ("=", "+=", "-=", "*="):
            return ("assign", self.take()[:-1], tree, self.expression())
        return tree


def walk(tree):
    if isinstance(tree, tuple) and tree:
        yield tree
    for part in tree if isinstance(tree, tuple | list) else ():
        yield from walk(part)


def axis_of(index, notation):
    """The tensor and axis whose size is that of an index without an extent."""
    inner = {t[1] for t in walk(notation) if t[0] in ("let", "var", "for")}
    inner |= {name for t in walk(notation) if t[0] == "tensor_for" for name, _ in t[2]}
    for tree in walk(notation):
        if tree[0] == "index" and ("name", index) in tree[2]:
            names = {t[1] for t in walk(tree[1]) if t[0] == "name"}
            if not names & inner:
                return tree[1], tree[2].index(("name", index))
    raise AssertionError(f"{index} has no extent")


class Writer:
    """`scope` maps td's names to Python's, which are all distinct."""

    def __init__(self):
        self.lines, self.depth, self.numbers = [], 0, itertools.count()

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def fresh(self, name):
        return f"{name}_{next(self.numbers)}"

    def function(self, tree, scope, parameters=()):
        name = self.fresh("part")
        scope = scope | {parameter: self.fresh(parameter) for parameter in parameters}
        self.line(f"def {name}({', '.join(scope[parameter] for parameter in parameters)}):")
        self.depth += 1
        self.line(f"return {self.value(tree, scope)}")
        self.depth -= 1
        return name

    def values(self, trees, scope):
        return "".join(f"{self.value(tree, scope)}, " for tree in trees)

    def subscripts(self, slots, scope):
        def bound(tree):
            if tree and tree[:2] == ("unary", "-"):
                return f"FromEnd({self.value(tree[2], scope)})"
            return self.value(tree, scope) if tree else "None"

        def slot(tree):
            if tree[0] != "slice":
                return bound(tree)
            start, stop, step = tree[1]
            return f"slice({bound(start)}, {bound(stop)}, {step and self.value(step, scope)})"

        return f"[{', '.join(map(slot, slots))}]"

    def notation(self, tree, scope):
        extents = []
        for name, extent in tree[2]:
            if extent:
                extents.append(self.value(extent, scope))
            else:
                tensor, axis = axis_of(name, tree)
                extents.append(f"{self.value(tensor, scope)}.shape[{axis}]")
        body = self.function(tree[1], scope, [name for name, _ in tree[2]])
        return f"tabulate({body}, [{', '.join(extents)}])"

    def value(self, tree, scope):
        def of(part):
            return self.value(part, scope)

        match tree:
            case ("literal", text):
                return text
            case ("name", name):
                return scope.get(name, "require" if name == "assert" else name)
            case ("not", x):
                return f"(not {of(x)})"
            case ("unary", op, x):
                return f"({op}{of(x)})"
            case ("binary", "and" | "or" as op, x, y):
                return f"({of(x)} {op} {of(y)})"
            case ("binary", op, x, y):
                return f"binary({op!r}, {of(x)}, {of(y)})"
            case ("call", ("field", x, "to"), _):
                return of(x)  # It only ever moves a tensor.
            case ("call", function, arguments):
                return f"{of(function)}({self.values(arguments, scope)})"
            case ("named", name, x):
                return f"{name}={of(x)}"
            case ("field", x, name):
                return f"{of(x)}.{'mT' if name == 'T' else name}"
            case ("index", x, slots):
                return f"read({of(x)}, {self.subscripts(slots, scope)})"
            case ("tuple", items):
                return f"({self.values(items, scope)})"
            case ("list", items):
                return f"[{self.values(items, scope)}]"
            case ("tensor_for", _, _):
                return self.notation(tree, scope)
            case ("if", condition, then, otherwise):
                arms = self.function(then, scope), self.function(otherwise, scope)
                return f"choose({of(condition)}, {arms[0]}, {arms[1]})"
            case ("block", [*statements, last]):
                scope = dict(scope)
                for statement in statements:
                    self.statement(statement, scope)
                return self.value(last, scope)
        raise AssertionError(tree)

    def nested(self, head, block, scope):
        self.line(head)
        self.depth += 1
        self.line("spend()")
        scope = dict(scope)
        for statement in block[1]:
            self.statement(statement, scope)
        self.depth -= 1

    def store(self, op, place, value, scope):
        if place[0] == "tuple":
            pair = self.fresh("pair")
            self.line(f"{pair} = copy({value})")
            for position, part in enumerate(place[1]):
                self.store(op, part, f"{pair}[{position}]", scope)
        elif place[0] == "index":
            name, subscripts = self.value(place[1], scope), self.subscripts(place[2], scope)
            self.line(f"{name} = write({name}, {subscripts}, {op!r}, {value})")
        else:
            name = scope[place[1]]
            self.line(f"{name} = assign({name}, {op!r}, {value})")

    def statement(self, tree, scope):
        match tree:
            case ("let" | "var" as kind, name, x):
                value = f"{'copy' if kind == 'let' else 'variable'}({self.value(x, scope)})"
                scope[name] = self.fresh(name)
                self.line(f"{scope[name]} = {value}")
            case ("assign", op, place, x):
                self.store(op, place, self.value(x, scope), scope)
            case ("for", name, sequence, body):
                inner = scope | {name: self.fresh(name)}
                self.nested(f"for {inner[name]} in {self.value(sequence, scope)}:", body, inner)
            case ("while", condition, body):
                self.nested(f"while {self.value(condition, scope)}:", body, scope)
            case ("if", condition, then, None):
                self.nested(f"if {self.value(condition, scope)}:", then, scope)
            case ("jump", word):
                self.line(word)
            case _:
                self.line(self.value(tree, scope))


def to_numpy(expression):
    """Python source that leaves the expression's value in `result`."""
    parser, writer = Parser(expression), Writer()
    tree = parser.expression()
    parser.take("")
    writer.line(f"result = {writer.value(tree, {})}")
    return "\n".join(writer.lines)

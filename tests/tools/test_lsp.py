"""tdc lsp, through pytest-lsp's client with Neovim's capabilities."""

import json
from pathlib import Path
from urllib.parse import unquote

import pytest
import pytest_lsp
from lsprotocol import types

from support import BUILD, TDC

pytestmark = pytest.mark.asyncio

PROGRAM = """import nn
from "the parts.td" import double
struct Pair[N] { left: f32[N], right: f32[N] }
# Scales the rows.
fn scale(x: f32[M, N] on cuda:1, w: f32[N] on cuda:1) {
  let rows = sum(x * w, axis=1)
  let rows = (rows[i] * M for i)
  nn.relu(double(rows))
}
fn main() { print("😀", Pair(ones([3]), zeros([3])).left.cuda()) }
"""


@pytest_lsp.fixture(
    config=pytest_lsp.ClientServerConfig(
        server_command=[str(TDC), "lsp"],
        server_env={
            "TD_CACHE_MB": "1",
            "TD_CACHE_DIR": str(BUILD / "lsp-cache"),
        },
    )
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(
        types.InitializeParams(pytest_lsp.client_capabilities("neovim"))
    )
    yield
    await lsp_client.shutdown_session()


class Buffer:
    def __init__(self, client, folder):
        (folder / "the parts.td").write_text("\nfn double(x) { 2 * x }\n")
        self.client, self.uri = client, (folder / "a é.td").as_uri()
        self.name = types.TextDocumentIdentifier(self.uri)

    async def diagnostics(self):
        await self.client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        return [
            (d.range.start.line, d.range.start.character, d.range.end.character, d.message)
            for d in self.client.diagnostics[self.uri]
        ]

    async def open(self, text):
        self.text = text
        item = types.TextDocumentItem(self.uri, "td", 1, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.diagnostics()

    def at(self, part, skipped=0):
        lines = self.text[: self.text.index(part) + skipped].split("\n")
        return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)

    async def replace(self, old, new):
        change = types.TextDocumentContentChangePartial(
            types.Range(self.at(old), self.at(old, len(old))), new
        )
        self.text = self.text.replace(old, new, 1)
        versioned = types.VersionedTextDocumentIdentifier(version=2, uri=self.uri)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(versioned, [change]))
        return await self.diagnostics()

    async def hover(self, *place):
        found = await self.client.text_document_hover_async(
            types.HoverParams(self.name, self.at(*place))
        )
        return found and found.contents.value.replace("```td\n", "").replace("\n```", "").strip()

    async def definition(self, *place):
        found = await self.client.text_document_definition_async(
            types.DefinitionParams(self.name, self.at(*place))
        )
        return unquote(found.uri.removeprefix("file://")), found.range.start

    async def completions(self, *place):
        found = await self.client.text_document_completion_async(
            types.CompletionParams(self.name, self.at(*place))
        )
        return {item.label for item in found}

    async def formatting(self):
        params = types.DocumentFormattingParams(self.name, types.FormattingOptions(2, True))
        return await self.client.text_document_formatting_async(params)


@pytest.fixture
def buffer(client, tmp_path):
    return Buffer(client, tmp_path)


async def test_diagnostics(buffer):
    text = 'fn f(a: f32[M], b: f32[N]) { a + b }\nfn g() { ("😀", True) }\n'
    sizes, name = await buffer.open(text)
    assert sizes[:3] == (0, 29, 34) and "sizes differ: M and N" in sizes[3]
    assert name == (1, 16, 20, "unknown name `True`\nhint: in td it is `true`")
    assert await buffer.replace("True", "true") == [sizes]
    await buffer.replace("a + b", "a +")
    assert [line for line, *_ in await buffer.replace("true)", "true")] == [0, 1]
    await buffer.replace("a +", "a")
    assert await buffer.replace("true", "true)") == []


async def test_an_error_in_an_import_shows_at_the_call(buffer):
    ((line, *_, message),) = await buffer.open(
        'from "the parts.td" import double\nfn f() { double("s") }'
    )
    assert line == 1 and "the parts.td" in message


async def test_hover(buffer):
    assert await buffer.open(PROGRAM) == []
    assert await buffer.hover("* w") == "f32[M, N] on cuda:1"
    assert await buffer.hover("rows =") == "f32[M] on cuda:1"
    assert await buffer.hover("w:") == "f32[N] on cuda:1"
    assert await buffer.hover("left.cuda") == "f32[3] on cpu"
    assert await buffer.hover("cuda()") == "f32[3] on cuda"
    assert (await buffer.hover("relu")).startswith("fn relu(x)\nf32[M] on cuda:1\n")
    assert (await buffer.hover("scale")).endswith("\nScales the rows.")
    assert await buffer.hover("# Scales") is None


async def test_definition(buffer):
    await buffer.open(PROGRAM)
    for use, declaration in [
        ("rows[i]", "rows = sum"),
        ("rows))", "rows = (r"),
        ("i] *", "i)\n"),
        ("M for", "M, N"),
        ("Pair(", "Pair["),
        ("left.", "left:"),
    ]:
        assert (await buffer.definition(use))[1] == buffer.at(declaration)
    path, start = await buffer.definition("double(rows")
    assert path.endswith("/the parts.td") and start == types.Position(1, 3)
    path, start = await buffer.definition("relu")
    assert Path(path).read_text().splitlines()[start.line].startswith("fn relu(")


async def test_completion(buffer):
    await buffer.open(PROGRAM)
    names = await buffer.completions("nn.relu")
    assert names >= {"rows", "x", "M", "scale", "double", "matmul", "print", "while", "f32"}
    assert not names & {"i", "relu", "_tensor"}
    await buffer.replace("nn.relu(double(rows))", "nn.")
    names = await buffer.completions("nn.\n", 3)
    assert "softmax" in names and "matmul" not in names
    await buffer.replace("nn.\n", "rows.(\n")
    assert await buffer.completions("rows.(", 5) >= {"shape", "sum", "left"}


async def test_formatting(buffer):
    await buffer.open("fn  f( ){1}")
    (edit,) = await buffer.formatting()
    assert (edit.new_text, edit.range.end) == ("fn f() { 1 }\n", types.Position(0, 11))
    await buffer.replace("}", "")
    assert await buffer.formatting() is None


async def test_bad_messages_are_answered(td):
    requests = [
        "{",
        '{"id":1,"method":"x"}',
        '{"id":2,"method":"textDocument/hover"}',
        '{"id":3,"method":"shutdown"}',
    ]
    done = td.cli(
        "lsp", input="".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in requests)
    )
    answers = [
        json.loads(part.partition("\n\n")[2]) for part in done.stdout.split("Content-Length")[1:]
    ]
    assert [answer.get("error", {}).get("code") for answer in answers] == [
        -32700,
        -32601,
        None,
        None,
    ]

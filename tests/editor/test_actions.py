"""Code actions, lenses and the commands that they carry."""

import random

import pytest
from pygls.workspace import PositionCodec

from benchmarks.lsp_client import Client, ResponseError
from tests.editor.samples import GEMM, MISSPELT, applied, place, problems
from tile_lsp.server.documents import Document

GEMM_LINE = place(GEMM, "T.gemm")[0]
ENDLESS = """\
import tilelang.language as T


@T.prim_func
def spin(x: T.Tensor((1,), "float32")):
    with T.Kernel(1, threads=1):
        while x[0] == x[0]:
            x[0] = 0
"""


def action(client, uri, line, title, **context):
    (found,) = [each for each in client.code_actions(uri, line, **context) if each["title"].startswith(title)]
    return found


def execute(client, command, uri, **more):
    return client.request("workspace/executeCommand", {"command": command, "arguments": [{"uri": uri, **more}]})


def lenses(client, uri):
    return [
        lens["command"]["title"] for lens in client.request("textDocument/codeLens", {"textDocument": {"uri": uri}})
    ]


def test_open_edit_diagnostic_hover_run(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    client.edit(uri, MISSPELT)
    assert problems(client.diagnostics(uri)) == ["unknown-api"]
    refused = client.result(client.start_action(uri, GEMM_LINE, "Run on device"))
    assert not refused["ok"] and "claer" in refused["text"]
    assert client.expect("window/showMessage")["type"] == 1

    client.edit(uri, GEMM.replace("M=256", "M=64"))
    assert "mma" in client.hover(uri, GEMM_LINE, 0)
    result = client.result(client.start_action(uri, GEMM_LINE, "Run on device"))
    assert result["ok"], result["text"]
    assert result["report"]["arguments"]["M"]["value"] == "64"
    assert result["report"]["on_gpu"] or "interpreter" in result["summary"]
    assert client.expect("window/showMessage")["message"] == result["text"]


def test_run_is_offered_on_every_line_of_a_kernel_and_nowhere_else(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    offered = [
        line
        for line in range(GEMM.count("\n"))
        if any(each["title"] == "Run on device" for each in client.code_actions(uri, line, triggerKind=2))
    ]
    assert offered == list(range(place(GEMM, "@tilelang")[0], GEMM.count("\n")))
    assert lenses(client, uri) == ["Run on device", "Run with TileLang", "Show generated code", "Pin arguments"]


@pytest.mark.parametrize("how", ["progress", "request"])
def test_a_run_can_be_cancelled(client, tmp_path, how):
    uri = client.open(tmp_path / "kernel.py", ENDLESS)
    request = client.start_action(uri, 5, "Run on device")
    token = client.expect("$/progress", lambda params: params["value"]["kind"] == "report")["token"]
    assert "x[0]" in client.hover(uri, 7, 0)
    if how == "progress":
        client.notify("window/workDoneProgress/cancel", {"token": token})
        assert client.result(request)["report"]["cancelled"]
    else:
        client.notify("$/cancelRequest", {"id": request})
        with pytest.raises(ResponseError) as raised:
            client.result(request)
        assert raised.value.code == -32800
    assert client.expect("$/progress", lambda params: params["value"]["kind"] == "end")["token"] == token


def test_nothing_runs_without_trust_or_with_wrong_settings(tmp_path):
    text = f"open({str(tmp_path / 'executed')!r}, 'w')\n{GEMM}"
    with Client(tmp_path, options={"trusted": False}) as client:
        uri = client.open(tmp_path / "kernel.py", text)
        assert lenses(client, uri) == ["Show generated code", "Pin arguments"]
        assert execute(client, "tile-lint.showGenerated", uri)["lines"]
        for command in ("tile-lint.run", "tile-lint.runWithTileLang"):
            assert "not trusted" in execute(client, command, uri)["summary"]
        assert "not trusted" in client.request("tile-lint/generated", {"uri": uri, "engine": "tilelang"})["problem"]

        client.notify(
            "workspace/didChangeConfiguration", {"settings": {"tileLint": {"trusted": True, "device": "gpu"}}}
        )
        assert client.expect("window/showMessage", lambda params: "`device`" in params["message"])
        assert not execute(client, "tile-lint.runWithTileLang", uri)["ok"]
    assert not (tmp_path / "executed").exists()


@pytest.mark.oracle
def test_tilelangs_own_output_of_unsaved_text(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    answer = client.request("tile-lint/generated", {"uri": uri, "engine": "tilelang"})
    assert any("tl_templates" in line for line in answer["lines"]), answer["problem"]


def test_quick_fix_and_ignore(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", MISSPELT)
    line = place(MISSPELT, "claer")[0]
    fix, ignore = client.code_actions(uri, line, only=["quickfix"])
    assert applied(MISSPELT, fix["edit"]) == MISSPELT.replace("claer", "clear")
    ignored = applied(MISSPELT, ignore["edit"])
    assert "T.claer(total)  # tile-lint: ignore[unknown-api]\n" in ignored
    client.edit(uri, ignored)
    assert problems(client.diagnostics(uri)) == []

    other = ignored.replace("unknown-api", "bank-conflict")
    client.edit(uri, other)
    assert "ignore[bank-conflict, unknown-api]" in applied(other, action(client, uri, line, "Ignore unknown")["edit"])


def test_fix_all_takes_the_safe_fixes(client, tmp_path):
    stale = "  # tile-lint: ignore[parallel-race]"
    text = GEMM.replace("T.clear(total)", "T.clear(total)" + stale).replace("* 3", "* 3" + stale)
    uri = client.open(tmp_path / "kernel.py", text)
    (fix_all,) = client.code_actions(uri, 0, only=["source.fixAll"])
    assert applied(text, fix_all["edit"]) == GEMM


def test_the_edit_between_two_texts():
    choose = random.Random(0)
    for _ in range(500):
        old, new = ("".join(choose.choices("a😀\n", k=choose.randint(least, 8))) for least in (1, 0))
        document = Document("", "", old, 1, PositionCodec())
        edit = document.text_edit(document.edit_towards(new))
        ends = {
            name: {"line": at.line, "character": at.character}
            for name, at in (("start", edit.range.start), ("end", edit.range.end))
        }
        assert applied(old, {"changes": {"": [{"range": ends, "newText": edit.new_text}]}}) == new


def test_pinned_arguments_are_those_in_use(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    pinned = applied(GEMM, action(client, uri, GEMM_LINE, "Pin")["edit"])
    assert "# <typecheck> M=256, N=256, K=128, tile=64, depth=32\n@tilelang.jit" in pinned
    client.edit(uri, pinned)
    assert "Pin arguments" not in lenses(client, uri)

    partly = GEMM.replace("@tilelang", "# <typecheck> K=64  # short\n@tilelang")
    client.edit(uri, partly)
    execute(client, "tile-lint.pinArguments", uri)
    edit = client.expect("workspace/applyEdit")["edit"]
    assert "# <typecheck> M=256, N=256, tile=64, depth=32, K=64  # short\n" in applied(partly, edit)


def test_generated_code_has_a_line_map_and_follows_the_chosen_target(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    execute(client, "tile-lint.setTarget", uri, target="sm_80")
    answer = execute(client, "tile-lint.showGenerated", uri)
    assert answer["target"] == "sm_80"
    assert any(
        "mma" in text for text, lines in zip(answer["lines"], answer["sources"], strict=True) if GEMM_LINE in lines
    )
    assert client.expect("window/showDocument")["uri"].endswith("/matmul.cu")
    execute(client, "tile-lint.setTarget", uri)
    assert client.request("tile-lint/generated", {"uri": uri})["target"] == "sm_90a"


def test_wrong_commands_are_refused_with_the_reason(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    for command, arguments, reason in [
        ("tile-lint.fly", [{"uri": uri}], "no command"),
        ("tile-lint.run", [], "must be an object"),
        ("tile-lint.run", [{"uri": uri, "line": "top"}], "must be an object"),
        ("tile-lint.run", [{"uri": uri + "x"}], "not open"),
        ("tile-lint.setTarget", [{"uri": uri, "target": "sm_90"}], "Did you mean `sm_90a`"),
    ]:
        with pytest.raises(ResponseError, match=reason):
            client.request("workspace/executeCommand", {"command": command, "arguments": arguments})

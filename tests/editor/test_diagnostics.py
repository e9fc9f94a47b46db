"""Diagnostics over stdio: what is published, when, and where."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from benchmarks.lsp_client import Client
from tests.editor.samples import GEMM, MISSPELT, applied, covered, place, problems
from tile_lsp.server.worker_link import WorkerLink

PUBLISH = "textDocument/publishDiagnostics"
UNCLEARED = GEMM.replace("            T.clear(total)\n", "")
USES_HELPER = GEMM.replace("import tilelang\n", "import tilelang\nfrom helper import start\n").replace(
    "T.clear(total)", "start(total)"
)
HELPER = "import tilelang.language as T\n\n\n@T.macro\ndef start(tile):\n    T.clear(tile)\n"

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")


def test_a_mistake_appears_and_goes_with_the_edits(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    assert problems(client.diagnostics(uri)) == []
    client.edit(uri, UNCLEARED)
    (found,) = [each for each in client.diagnostics(uri) if each["severity"] == 1]
    assert (found["code"], found["source"]) == ("uninitialized-read", "tile-lint")
    assert found["range"]["start"]["line"] == place(UNCLEARED, "T.gemm")[0]
    page = Path(url2pathname(urlparse(found["codeDescription"]["href"]).path)).read_text()
    assert page.startswith("# uninitialized-read") and "Good:" in page
    client.edit(uri, GEMM)
    assert problems(client.diagnostics(uri)) == []


def test_closing_a_file_clears_its_diagnostics(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", UNCLEARED)
    assert client.diagnostics(uri)
    client.close(uri)
    assert client.expect(PUBLISH, lambda params: params["uri"] == uri)["diagnostics"] == []


def test_a_burst_of_edits_publishes_only_what_is_true_of_each_version(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    for number in range(2, 101):
        client.edit(uri, f"{UNCLEARED if number % 2 == 0 else GEMM}# {number}\n")
    assert problems(client.diagnostics(uri)) == ["uninitialized-read"]
    earlier = [each["params"] for each in client.received if each["method"] == PUBLISH]
    assert len(earlier) < 99
    for params in earlier:
        assert bool(problems(params["diagnostics"])) == (params["version"] % 2 == 0)


def test_every_specialisation_is_checked_even_after_a_quick_first_pass(client, tmp_path):
    def with_depths(*depths):
        return GEMM.replace("@tilelang.jit", "".join(f"# <typecheck> depth={d}\n" for d in depths) + "@tilelang.jit")

    uri = client.open(tmp_path / "kernel.py", with_depths(32, 64, 32))
    assert problems(client.diagnostics(uri)) == []
    client.edit(uri, with_depths(32, 8, 32))
    found = client.diagnostics(uri)
    found = found if problems(found) else client.diagnostics(uri)
    assert problems(found) == ["gemm-warp-partition"]
    # Now that the specialisations disagree, the error must not blink off at each key.
    client.edit(uri, with_depths(32, 8, 32) + "\n")
    assert problems(client.diagnostics(uri)) == ["gemm-warp-partition"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_columns_after_wide_characters_with_crlf_and_a_form_feed(tmp_path, encoding):
    text = MISSPELT.replace("\n\n\n", "\n# \u2028 \x85\n\f\n", 1).replace("\n", "\r\n")
    with Client(tmp_path, capabilities={"general": {"positionEncodings": [encoding]}}) as client:
        uri = client.open(tmp_path / "kernel.py", text)
        (found,) = [each for each in client.diagnostics(uri) if each["severity"] == 1]
        assert covered(text, found["range"], encoding) in ("claer", "T.claer")
        client.edit(uri, text.replace("claer", "clear"))
        end = found["range"]["end"]
        assert "T.clear(buffer" in client.hover(uri, end["line"], end["character"] - 1)
        assert "**`total`**" in client.hover(uri, end["line"], end["character"] + 1)


def test_a_fix_uses_the_files_line_ends(client, tmp_path):
    text = UNCLEARED.replace("\n", "\r\n")
    uri = client.open(tmp_path / "kernel.py", text)
    fixed = applied(text, client.code_actions(uri, place(text, "T.gemm")[0])[0]["edit"])
    assert "T.clear(total)\r\n" in fixed and fixed.count("\n") == fixed.count("\r\n")


@needs_proc
def test_ordinary_python_gets_nothing_and_starts_no_worker(tmp_path):
    with Client(tmp_path) as client:
        uri = client.open(tmp_path / "plain.py", "import os\n\ndef f(:\n    return T.undefined(os.\n")
        assert client.diagnostics(uri) == client.code_actions(uri, 3) == []
        assert not any(client.at(feature, uri, 3, 13) for feature in ("hover", "completion", "signatureHelp"))
        assert client.family() == [client.process.pid]


def test_a_buffer_that_was_never_saved(client):
    assert problems(client.diagnostics(client.open("untitled:Untitled-1", UNCLEARED))) == ["uninitialized-read"]


def test_editing_and_closing_a_helper_refreshes_its_users(client, tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    uri = client.open(tmp_path / "kernel.py", USES_HELPER)
    assert problems(client.diagnostics(uri)) == []
    helper = client.open(tmp_path / "helper.py", HELPER.replace("T.clear(tile)", "tile[0] = 0"))
    (found,) = [each for each in client.diagnostics(uri) if each["severity"] == 1]
    assert (found["code"], covered(USES_HELPER, found["range"])) == ("rank-mismatch", "start(total)")
    assert found["relatedInformation"][0]["location"]["uri"] == helper
    client.close(helper)
    assert problems(client.diagnostics(uri)) == []


def test_a_helper_that_appears_on_disk_is_noticed_without_being_told(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", USES_HELPER)
    assert problems(client.diagnostics(uri)) == []
    (tmp_path / "new").write_text(HELPER.replace("T.clear(tile)", "pass"))
    (tmp_path / "new").rename(tmp_path / "helper.py")
    assert problems(client.diagnostics(uri)) == ["uninitialized-read"]


def test_settings_are_followed_and_wrong_ones_are_reported(client, tmp_path):
    def after(setting):
        (tmp_path / "new").write_text(f"[tool.tile-lint]\n{setting}\n")
        (tmp_path / "new").rename(tmp_path / "pyproject.toml")
        client.notify("workspace/didChangeWatchedFiles", {"changes": []})
        return client.diagnostics(uri)

    uri = client.open(tmp_path / "kernel.py", UNCLEARED)
    assert problems(client.diagnostics(uri)) == ["uninitialized-read"]
    assert problems(after('ignore = ["uninitialized-read"]')) == []
    (found,) = after("ignor = []")
    assert found["code"] == "not-checked" and "Did you mean `ignore`" in found["message"]
    assert after('exclude = ["kernel.py"]') == []
    assert problems(after("")) == ["uninitialized-read"]


@needs_proc
def test_a_dead_worker_is_replaced_and_requests_are_answered_meanwhile(client, tmp_path):
    uri = client.open(tmp_path / "kernel.py", GEMM)
    client.diagnostics(uri)
    _, worker = client.family()
    os.kill(worker, signal.SIGSTOP)
    client.edit(uri, UNCLEARED)
    line, column = place(UNCLEARED, "gemm(")
    assert "gemm" in [item["label"] for item in client.at("completion", uri, line, column)]
    os.kill(worker, signal.SIGKILL)
    assert problems(client.diagnostics(uri)) == ["uninitialized-read"]
    assert worker not in client.family()


def test_nothing_is_imported_from_the_working_directory(tmp_path):
    for name in ("libcst", "json", "tile_compiler", "tile_lsp", "tilelang"):
        (tmp_path / f"{name}.py").write_text("open('imported', 'w')")
    with Client(tmp_path) as client:
        assert problems(client.diagnostics(client.open(tmp_path / "kernel.py", UNCLEARED))) == ["uninitialized-read"]
    assert not (tmp_path / "imported").exists()


def test_a_complete_check_gives_way_to_a_request():
    """The worker is still starting, so the idle question is still open when the other arrives."""

    async def scenario():
        link, finished = WorkerLink({}), []

        async def note(name, answer):
            await answer
            finished.append(name)

        idle = asyncio.create_task(note("idle", link.ask_when_idle("outdated", [])))
        await asyncio.sleep(0.01)
        await asyncio.gather(note("request", link.ask("outdated", [])), idle)
        link.close()
        return finished

    assert asyncio.run(scenario()) == ["request", "idle"]

import io
import json
import os
import pty
import signal
import subprocess
import sys
import time

import jsonschema
import pytest

from tests.support import ROOT, TILE_LINT, tile_lint
from tile_compiler import driver


def test_full_format_underlines_the_place(project):
    project.write("a.py", project.bad.replace("y[i, 0]", "说明 = 0; y[i, 0]"))
    assert project() == 1
    lines = project.out.splitlines()
    assert lines[0].startswith("error[rank-mismatch]: ") and "`y`" in lines[0]
    assert lines[1:5] == [
        "  --> a.py:13:25",
        "   |",
        "13 |                 说明 = 0; y[i, 0] = tile[i] * 2",
        "   |                           ^^^^^^^",
    ]
    assert lines[-1].startswith("Checked 1 kernel in 1 file") and lines[-1].endswith(": 1 error.")


def test_json_follows_the_contract(project):
    project.write("a.py", project.bad)
    (item,) = project.json("check")
    assert list(item) == ["path", "line", "column", "end_line", "end_column", "rule", "severity", "message", "related"]
    assert [item[key] for key in list(item)[:7]] == ["a.py", 13, 17, 13, 24, "rank-mismatch", "error"]
    project.write("a.py", project.good)
    assert project.json("kernels") == [
        {
            "path": "a.py",
            "line": 8,
            "name": "double",
            "target": "sm_90a",
            "status": "lowered",
            "reason": None,
            "arguments": {"n": {"value": 256, "source": "default"}},
            "threads": 128,
            "shared_bytes": 1024,
        }
    ]


def test_sarif_follows_the_schema(project, corpus):
    project.write("my kernels/a.py", project.bad)
    assert project(".", ROOT / "examples", "--hints", "--output-format", "sarif") == 1
    log = json.loads(project.out)
    jsonschema.validate(log, json.loads(corpus.sarif_schema().read_text()))
    (result,) = [result for result in log["runs"][0]["results"] if result["ruleId"] == "rank-mismatch"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20kernels/a.py"},
        "region": {"startLine": 13, "startColumn": 17, "endLine": 13, "endColumn": 24},
    }


def test_summary_admits_partial_checks(project):
    project.write("a.py", "import mystery\n" + project.good.replace("T.copy(x, tile)", "mystery.load(x, tile)"))
    assert project() == 0
    assert "1 kernel in 1 file, 1 only in part" in project.out


def test_notes_say_what_stopped_a_few_kernels_and_always_name_a_limit(project):
    project.write("huge.py", project.good.replace("tile[i] * 2", "tile[i] * 10**10**10"))
    for _ in ("fresh", "cached"):
        assert project() == 0
        assert "note: huge.py:8: `double` was checked only in part: line 13" in project.err
    for name in "abc":
        project.write(f"{name}.py", "import absent\n" + project.good.replace("T.copy", "absent.load"))
    assert project() == 0
    assert project.err.count("note:") == 1 and "the limit of" in project.err


def test_statistics(project):
    for name, text in {"a.py": project.bad, "b.py": project.bad, "c.py": project.misspelt}.items():
        project.write(name, text)
    project("--statistics")
    assert [line.split() for line in project.out.splitlines()[:2]] == [
        ["2", "error", "rank-mismatch"],
        ["1", "error", "unknown-api"],
    ]


def test_users_text_cannot_steer_a_terminal_or_a_workflow(project):
    hostile = project.good.replace('(n,), "float32")\n', '(n,), "\\x1b[2J\\n::stop-commands::x")  # \x1b[2J\n')
    project.write("a,b:\x1b.py", hostile)
    for style in ("full", "concise", "github"):
        assert project("--output-format", style) == 1
        assert "\x1b" not in project.out
        assert not any(line.lstrip().startswith("::stop") for line in project.out.splitlines())
    (line,) = project.out.splitlines()
    assert line.startswith("::error title=tile-lint (unknown-dtype),file=a%2Cb%3A\ufffd.py,line=10,endLine=10,col=")


def test_standard_input(project, monkeypatch):
    def feed(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))

    project.write("pkg/a.py", project.good)
    feed(project.bad)
    assert project("--stdin-filename", "pkg/a.py", "-") == 1
    assert "pkg/a.py:13:17" in project.out and "y[i, 0]" in project.out
    feed(project.misspelt)
    assert project("--fix", "-") == 0
    assert project.out == project.good


def test_a_crash_costs_one_kernel_and_is_ours(project, monkeypatch):
    def fragile(facts):
        if facts.kernel.params[0].static_shape == (128,):
            raise KeyError("oops")
        return ()

    rule = driver.rule
    monkeypatch.setattr(driver, "rule", lambda n: rule(n)._replace(check=fragile) if n == "block-race" else rule(n))
    project.write("a.py", project.bad + project.good.replace("double(n=256", "other(n=128"))
    for _ in range(2):
        assert project() == 2
        assert "rank-mismatch" in project.out
        assert "`other`: internal error (KeyError: 'oops'). This is a bug in tile-lint" in project.err


def test_explain(project):
    assert project("explain", "rank-mismatch") == 0
    assert project.out.startswith("# rank-mismatch (error)") and "Bad:" in project.out


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(project, environment, coloured):
    project.write("a.py", project.bad)
    ours, theirs = pty.openpty()
    plain = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    tile_lint(capture_output=False, stdout=theirs, env={**plain, "TERM": "xterm", **environment})
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"rank-mismatch" in shown and (b"\x1b[" in shown) == coloured


def test_a_closed_pipe_ends_quietly(project):
    project.write("a.py", project.bad)
    reading, writing = os.pipe()
    os.close(reading)
    done = tile_lint(capture_output=False, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, "")


def test_ctrl_c_ends_quietly(project):
    for number in range(2000):
        project.write(f"k{number}.py", project.good.replace("256", str(number + 1)))
    run = subprocess.Popen(
        TILE_LINT,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while run.poll() is None and not (project.root.parent / "cache").exists():
        time.sleep(0.01)
    os.killpg(run.pid, signal.SIGINT)
    assert (run.communicate(timeout=60)[1], run.returncode) == (b"", 130)


def test_files_without_kernels_and_cache_hits_import_no_compiler(project):
    project.write("a.py", project.bad)
    project.write("plain.py", "print('hello')\n")

    def imported():
        done = tile_lint(env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
        return {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}

    heavy = {"libcst", "numpy", "pygls", "lsprotocol", "cuda", "torch", "tilelang"}
    assert imported() & heavy == {"libcst"}
    assert imported() & heavy == set()

"""What calls report, and that real TileLang agrees on which of them are wrong."""

import json
import subprocess
import sys

import pytest

from tests.language.snippets import CASES
from tests.support import check
from tile_lsp.workspace.edits import apply_fixes

CALL_RULES = {
    *("bad-argument", "unknown-api", "unknown-dtype", "unsupported-on-target", "non-constant-shape"),
    *("rank-mismatch", "element-count-mismatch", "gemm-shape-mismatch", "reduce-shape-mismatch", "dtype-mismatch"),
    "sub-byte-sizing",
}

VERDICTS = """
import json, pathlib, runpy, sys
import tilelang
from tilelang import tvm

errors = {}
for place, (path, arch) in json.load(sys.stdin).items():
    target = tvm.target.Target({"kind": "cuda", "arch": arch})
    try:
        kernel = runpy.run_path(path)["kernel"]
        with tvm.transform.PassContext(opt_level=3), target:
            tilelang.lower(kernel, target=target)
    except Exception as error:
        errors[place] = f"{type(error).__name__}: {error}"[:200]
pathlib.Path(sys.argv[1]).write_text(json.dumps(errors))
"""


def reported(text, case):
    """Most cases leave a buffer unwritten, which is other rules' business."""
    report = check(text, target=case.notes.get("target"))
    return report, [found for found in report.findings if found.rule in CALL_RULES | {case.rule}]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.place)
def test_a_call_gets_its_finding(case):
    report, found = reported(case.text, case)
    assert [each.rule for each in found] == ([case.rule] if case.rule else []), [each.message for each in found]
    if not case.rule:
        assert report.kernels[0].understood, report.kernels[0].compilations[0].specialisation.obstacle
        return
    assert found[0].severity == "error"
    assert case.notes["expect"].partition(": ")[2] in found[0].message
    assert bool(found[0].fix) >= ("fix" in case.notes)
    if found[0].fix:
        fixed, _ = apply_fixes(case.text, [found[0].fix])
        assert case.notes.get("fix", "") in fixed
        assert reported(fixed, case)[1] == []


@pytest.mark.oracle
def test_tilelang_refuses_the_wrong_calls_and_no_others(tmp_path):
    jobs = {}
    for number, case in enumerate(CASES):
        (path := tmp_path / f"case_{number}.py").write_text(case.text)
        jobs[case.place] = str(path), case.notes.get("target", "sm_90a")
    reply = tmp_path / "errors.json"
    subprocess.run([sys.executable, "-c", VERDICTS, reply], input=json.dumps(jobs), text=True, check=True)
    errors = json.loads(reply.read_text())
    refused = {case.place for case in CASES if case.rule and "lowers" not in case.notes}
    assert {place: errors.get(place, "it lowers") for place in refused ^ errors.keys()} == {}

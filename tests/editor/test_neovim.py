import json
import os
import subprocess
from pathlib import Path

from benchmarks.lsp_client import SERVER
from tests.editor.samples import GEMM, MISSPELT, place


def test_diagnostic_fix_and_hover_after_wide_characters_with_crlf(program, tmp_path):
    file = tmp_path / "kernel.py"
    file.write_text(MISSPELT, encoding="utf-8", newline="\r\n")
    script = Path(__file__).with_name("neovim.lua")
    command = [program("nvim"), "--clean", "-n", "--headless", "-l", script, file, json.dumps(SERVER)]
    done = subprocess.run(
        [*command, *map(str, place(GEMM, "T.gemm"))],
        env={**os.environ, "XDG_STATE_HOME": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["encoding"], seen["code"]) == ("utf-8", "unknown-api")
    assert seen["underlined"] in ("claer", "T.claer")
    assert file.read_bytes() == MISSPELT.replace("claer", "clear").replace("\n", "\r\n").encode()
    assert "```cuda-cpp" in seen["hover"] and "mma" in seen["hover"]

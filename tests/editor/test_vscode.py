"""Installs the built .vsix into code-server. vscode-extension/test/browser.ts then uses it as a person would."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.editor.samples import ASCEND, GEMM, WIDE

EXTENSION = Path(__file__).parents[2] / "vscode-extension"
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.activityBar.location": "hidden",
    "window.autoDetectColorScheme": True,
    "telemetry.telemetryLevel": "off",
    "chat.disableAIFeatures": True,
    "files.autoSave": "off",
    "editor.minimap.enabled": False,
    "editor.stickyScroll.enabled": False,
    "editor.quickSuggestions": {"other": "off"},
    "editor.suggestOnTriggerCharacters": False,
    "editor.parameterHints.enabled": False,
    "editor.occurrencesHighlight": "off",
    "editor.fontSize": 13,
    "editor.scrollBeyondLastLine": False,
    "editor.lightbulb.enabled": "off",
    "editor.cursorBlinking": "solid",
    "workbench.reduceMotion": "on",
    "git.enabled": False,
    "breadcrumbs.enabled": False,
    "security.workspace.trust.startupPrompt": "never",
    "tileLint.device": "cpu",
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def code_server(launcher, home, vsix):
    """Gives the address of an editor that has the extension, and has this environment's tile-lsp on its PATH."""
    (home / "user" / "User").mkdir(parents=True)
    (home / "user" / "User" / "settings.json").write_text(json.dumps(SETTINGS))
    # The launcher takes the first `node` on PATH, and needs its own.
    path = os.pathsep.join([str(launcher.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    private = {f"XDG_{kind}_HOME": str(home) for kind in ("CONFIG", "DATA")}
    # Without VSCODE_CLI, extensions get the PATH of a login shell instead.
    environment = {**os.environ, **private, "PATH": path, "EXTENSIONS_GALLERY": "{}", "VSCODE_CLI": "1"}
    command = [launcher, "--user-data-dir", home / "user", "--extensions-dir", home / "extensions"]
    run(*command, "--install-extension", vsix, env=environment)

    log = home / "log"
    quiet = ["--disable-telemetry", "--disable-update-check", "--disable-proxy"]
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--bind-addr", "127.0.0.1:0", "--auth", "none", *quiet],
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 180
        while not (address := re.search(r"listening on (http://127\.0\.0\.1:\d+)/", log.read_text())):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield address[1]
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_the_extension_in_real_vs_code(program, tmp_path):
    launcher, chromium = program("code-server"), program("chromium", "chromium-browser", "google-chrome")
    if not (EXTENSION / "node_modules").is_dir():
        run(program("npm"), "ci", cwd=EXTENSION)
    run(program("npm"), "run", "package", cwd=EXTENSION)
    # code-server's launcher splits its arguments at spaces, and the checkout's path may have some.
    vsix = shutil.copy(EXTENSION / "tile-lint.vsix", tmp_path)

    project = tmp_path / "kernels"
    project.mkdir()
    (project / "matmul.py").write_text(GEMM, newline="\r\n")
    (project / "npu_add.py").write_text(ASCEND)
    screenshots = os.environ.get("TILE_LINT_SCREENSHOTS") or tmp_path
    with code_server(launcher, tmp_path / "home", vsix) as address:
        run("npm", "run", "browser-test", "--", chromium, address, project, screenshots, WIDE, cwd=EXTENSION)

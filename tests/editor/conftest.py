import os
import shutil
from pathlib import Path

import pytest

from benchmarks.lsp_client import Client

CACHE = Path(
    os.environ.get("TILE_LINT_EDITORS")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tile-lint-editors")
)
CAPABILITIES = {
    "window": {"workDoneProgress": True, "showDocument": {"support": True}},
    "textDocument": {"documentSymbol": {"hierarchicalDocumentSymbolSupport": True}},
}


@pytest.fixture(scope="session")
def program():
    """Finds an editor where scripts/install-editors puts it. Only CI insists on having it."""

    def find(*names):
        for name in names:
            if found := shutil.which(name, path=CACHE / name / "bin") or shutil.which(name):
                return Path(found)
        give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        return give_up(f"{names[0]} is not installed: run scripts/install-editors")

    return find


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with Client(tmp_path_factory.mktemp("root"), capabilities=CAPABILITIES) as client:
        yield client
    assert client.process.returncode == 0


@pytest.fixture
def client(shared_server):
    """One server serves a module's tests, as it would a long session. None may leave a failure in its log."""
    yield shared_server
    for uri in list(shared_server.versions):
        shared_server.close(uri)
        del shared_server.versions[uri]
    shared_server.request("textDocument/codeLens", {"textDocument": {"uri": "file:///none.py"}})
    logged = [each["params"] for each in shared_server.received if each["method"] == "window/logMessage"]
    shared_server.received.clear()
    assert not logged

"""Types a real kernel file into the server key by key, asking for what an editor asks for along the way.

    python -m benchmarks.typing_session [--edits N] [FILE]

It fails on any exception, on a stale diagnostic, and if memory grows or passes 300 MB. Needs Linux's /proc.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import corpus_files
from benchmarks.lsp_client import Client, Message

DEFAULT_FILE = "examples/flash_attention/example_gqa_bwd.py"
MEMORY_LIMIT_MB = 300
GROWTH_LIMIT = 1.05
_PUBLISH = "textDocument/publishDiagnostics"
_COMPARE_EVERY = 400
_PAUSES = 0.06
"""The share of keys after which the typist waits for answers."""


def resident_megabytes(client: Client) -> float:
    """Of the server and its worker together."""
    lines = (line for pid in client.family() for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmRSS:")) * 1024 / 1e6


class Typist:
    def __init__(self, client: Client, path: Path) -> None:
        self.client = client
        self.path = path
        self.uri = client.open(path, "")
        self.faults: list[str] = []
        self.waits: list[float] = []
        self.edits = 0
        self._published = 0
        self._latest: list[Message] = []
        self._random = random.Random(0)

    def press(self, before: str, after: str) -> None:
        """The text after one key, split at the cursor. Most keys come in bursts, faster than they can be checked."""
        self.client.edit(self.uri, before + after)
        self.edits += 1
        if self._random.random() < _PAUSES:
            self._pause(before)
        if self.edits % _COMPARE_EVERY == 0:
            self.compare_with_command_line(before + after)

    def _pause(self, before: str) -> None:
        client, document = self.client, {"textDocument": {"uri": self.uri}}
        line, column = before.count("\n"), len(before) - before.rfind("\n") - 1
        start = time.perf_counter()
        hover = client.hover(self.uri, line, max(0, column - 1))
        self.waits.append(time.perf_counter() - start)
        if "internal error" in hover:
            self.faults.append(f"edit {self.edits}: {hover}")
        shown = {"start": {"line": max(0, line - 40), "character": 0}, "end": {"line": line + 40, "character": 0}}
        client.request("textDocument/inlayHint", {**document, "range": shown})
        client.request("textDocument/codeLens", document)
        client.request("textDocument/documentSymbol", document)
        client.code_actions(self.uri, line)
        client.at("completion", self.uri, line, column)
        client.at("signatureHelp", self.uri, line, column)
        self._read_messages()
        if self._published != client.versions[self.uri]:
            self.faults.append(f"edit {self.edits}: requests were answered before its diagnostics were published")

    def _read_messages(self) -> None:
        while self.client.received:
            message = self.client.take(lambda _: True)
            params = message["params"]
            if message["method"] != _PUBLISH:
                self.faults.append(f"edit {self.edits}: {params['message']}")
            elif params["version"] < self._published:
                self.faults.append(f"version {params['version']} was published after {self._published}")
            else:
                self._published, self._latest = params["version"], params["diagnostics"]

    def compare_with_command_line(self, text: str) -> None:
        """What is on the screen in the end must be what a check without any history says of the same text."""

        def plain(diagnostics: list[Message]) -> list[object]:
            return sorted((each["range"]["start"]["line"] + 1, each["code"], each["message"]) for each in diagnostics)

        check = [sys.executable, "-P", "-m", "tile_lsp.cli", "check", "--hints", "--output-format", "json"]
        done = subprocess.run([*check, "--stdin-filename", self.path], input=text.encode(), capture_output=True)
        expected = sorted((each["line"], each["rule"], each["message"]) for each in json.loads(done.stdout))
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            self._read_messages()
            if self._published == self.client.versions[self.uri] and plain(self._latest) == expected:
                return
            time.sleep(0.05)
        self.faults.append(f"edit {self.edits}: stale diagnostics {plain(self._latest)}, expected {expected}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--edits", type=int, default=5000, help="retyping the finished file, to watch memory")
    arguments = parser.parse_args()
    path = (arguments.file or corpus_files.tilelang_source() / DEFAULT_FILE).resolve()
    text = path.read_text(encoding="utf-8")
    lines = text.splitlines(keepends=True)

    with Client(path.parent) as client:
        typist = Typist(client, path)
        for end in range(1, len(text) + 1):
            # The editor indents a new line by itself.
            if not (text[end : end + 1] == " " and not text[text.rfind("\n", 0, end) + 1 : end].strip()):
                typist.press(text[:end], "")
        typed, first_memory = typist.edits, resident_megabytes(client)

        memory, choose = [], random.Random(1)
        while typist.edits < typed + arguments.edits:
            number = choose.randrange(len(lines))
            line, above, below = lines[number].rstrip("\n"), "".join(lines[:number]), "".join(lines[number + 1 :])
            for end in range(len(line) - len(line.lstrip()), len(line) + 1):
                typist.press(above + line[:end], "\n" + below)
            memory.append(resident_megabytes(client))
        typist.compare_with_command_line(text)
        faults = typist.faults + ([client.stderr] if client.stderr else [])

    quarter = max(1, len(memory) // 4)
    early, late = statistics.median(memory[quarter : 2 * quarter] or memory), statistics.median(memory[-quarter:])
    peak = max(first_memory, *memory)
    print(f"{path.name}: {len(lines)} lines typed in {typed} keys, then {typist.edits - typed} more retyping lines")
    print(f"key to hover, lowering included: median {statistics.median(typist.waits) * 1000:.0f} ms")
    print(
        f"memory of server and worker: {early:.0f} MB in the second quarter, {late:.0f} in the last, {peak:.0f} at most"
    )
    print(f"exceptions and stale diagnostics: {len(faults)}", *list(dict.fromkeys(faults))[:20], sep="\n")
    return 1 if faults or peak > MEMORY_LIMIT_MB or late > early * GROWTH_LIMIT else 0


if __name__ == "__main__":
    sys.exit(main())

"""A small blocking LSP client over stdio, for the tests and benchmarks. It shares no code with the server."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

Message = dict[str, Any]

SERVER = (sys.executable, "-P", "-m", "tile_lsp.server", "--stdio")
TIMEOUT = 120


class ResponseError(Exception):
    def __init__(self, error: Message) -> None:
        super().__init__(error["message"])
        self.code = error["code"]


class Client:
    """Lines and columns are LSP's own, from 0. `received` holds what the server sent and nobody has taken yet."""

    def __init__(
        self,
        root: Path,
        *,
        capabilities: Message | None = None,
        options: Message | None = None,
        command: Sequence[str] = SERVER,
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, cwd=root
        )
        self.received: list[Message] = []
        self.versions: dict[str, int] = {}
        self._ids = count(1)
        self._arrived = threading.Condition()
        self._writing = threading.Lock()
        self._ended = False
        threading.Thread(target=self._read, daemon=True).start()
        start = {"processId": None, "rootUri": root.as_uri(), "capabilities": capabilities or {}}
        self.capabilities = self.request("initialize", {**start, "initializationOptions": options})["capabilities"]
        self.notify("initialized", {})

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.request("shutdown")
            self.notify("exit")
            self.process.wait(TIMEOUT)
        finally:
            self.process.kill()

    @property
    def stderr(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def _read(self) -> None:
        stream = self.process.stdout
        assert stream
        while header := stream.readline():
            if header.lower().startswith(b"content-length:"):
                length = int(header.split(b":")[1])
            elif not header.strip():
                message = json.loads(stream.read(length))
                if "method" in message and "id" in message:
                    answers = {"workspace/applyEdit": {"applied": True}, "window/showDocument": {"success": True}}
                    self._write({"id": message["id"], "result": answers.get(message["method"])})
                with self._arrived:
                    self.received.append(message)
                    self._arrived.notify_all()
        with self._arrived:
            self._ended = True
            self._arrived.notify_all()

    def _write(self, message: Message) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        assert self.process.stdin
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            self.process.stdin.flush()

    def take(self, wanted: Callable[[Message], object], timeout: float = TIMEOUT) -> Message:
        """Removes the first message that is wanted, waiting for it if need be."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._ended or any(map(wanted, self.received)), timeout)
            for number, message in enumerate(self.received):
                if wanted(message):
                    return self.received.pop(number)
        raise TimeoutError(f"no such message among {self.received[-5:]}; the server's errors: {self.stderr}")

    def expect(self, method: str, wanted: Callable[[Any], object] = lambda _: True) -> Any:
        """The parameters of a notification or request from the server."""
        return self.take(lambda message: message.get("method") == method and wanted(message.get("params"))).get(
            "params"
        )

    def notify(self, method: str, params: Message | None = None) -> None:
        self._write({"method": method, "params": params})

    def send(self, method: str, params: Message | None = None) -> int:
        """Starts a request, and gives the id for `result`."""
        self._write({"id": (number := next(self._ids)), "method": method, "params": params})
        return number

    def result(self, number: int, timeout: float = TIMEOUT) -> Any:
        response = self.take(lambda message: message.get("id") == number and "method" not in message, timeout)
        if "error" in response:
            raise ResponseError(response["error"])
        return response["result"]

    def request(self, method: str, params: Message | None = None) -> Any:
        return self.result(self.send(method, params))

    def open(self, path: Path | str, text: str) -> str:
        """Gives the URI. The file need not exist."""
        uri = path.as_uri() if isinstance(path, Path) else path
        self.versions[uri] = version = self.versions.get(uri, 0) + 1
        item = {"uri": uri, "languageId": "python", "version": version, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": item})
        return uri

    def edit(self, uri: str, text: str) -> None:
        self.versions[uri] += 1
        item = {"uri": uri, "version": self.versions[uri]}
        self.notify("textDocument/didChange", {"textDocument": item, "contentChanges": [{"text": text}]})

    def close(self, uri: str) -> None:
        self.notify("textDocument/didClose", {"textDocument": {"uri": uri}})

    def diagnostics(self, uri: str) -> list[Message]:
        """The next ones that are published for the newest version."""
        newest = uri, self.versions[uri]
        published = self.expect("textDocument/publishDiagnostics", lambda p: (p["uri"], p.get("version")) == newest)
        return list(published["diagnostics"])

    def at(self, feature: str, uri: str, line: int, character: int) -> Any:
        """A request about a position, such as `completion`."""
        position = {"line": line, "character": character}
        return self.request(f"textDocument/{feature}", {"textDocument": {"uri": uri}, "position": position})

    def hover(self, uri: str, line: int, character: int) -> str:
        found = self.at("hover", uri, line, character)
        return found["contents"]["value"] if found else ""

    def code_actions(self, uri: str, line: int, **context: object) -> list[Message]:
        start = {"line": line, "character": 0}
        params = {"textDocument": {"uri": uri}, "range": {"start": start, "end": start}}
        return list(self.request("textDocument/codeAction", {**params, "context": {"diagnostics": [], **context}}))

    def start_action(self, uri: str, line: int, title: str) -> int:
        """Sends the command of the code action with this title, as an editor would."""
        (command,) = [action["command"] for action in self.code_actions(uri, line) if action["title"] == title]
        return self.send("workspace/executeCommand", {"command": command["command"], "arguments": command["arguments"]})

    def family(self) -> list[int]:
        """The ids of the server's process and its children. Needs Linux's /proc."""
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return [self.process.pid, *(int(pid) for task in tasks for pid in (task / "children").read_text().split())]

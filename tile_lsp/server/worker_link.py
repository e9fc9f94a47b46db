"""The server's end of the worker process: one question at a time, and a new worker when one is lost."""

import asyncio
import sys
from collections.abc import Mapping
from typing import Any

from tile_lsp.process import Child, ChildLost, Message

ANSWER_SECONDS = 60
"""A worker that takes longer over one question is ended."""
CANCEL_SECONDS = 5
"""The same for one that does not drop a cancelled question."""


class WorkerFailed(Exception):
    """The worker raised an exception, hung or died on this question. The text is for the log."""


class WorkerLink:
    """The worker holds only what it can work out again from `texts`, so any question can go to a fresh one."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._sent: dict[str, str] = {}
        self._child: Child | None = None
        self._turn = asyncio.Lock()
        self._reply: asyncio.Future[Message] | None = None
        self._yielding: set[asyncio.Task[Any]] = set()

    async def ask(self, question: str, *arguments: object) -> Any:
        """Cancelling the caller withdraws the question, whether it is still queued or being worked on."""
        for task in self._yielding:
            task.cancel()
        return await self._ask(question, arguments)

    async def ask_when_idle(self, question: str, *arguments: object) -> Any:
        """For work that nobody waits for. It steps back behind every `ask`, and is then begun again."""
        while True:
            self._yielding.add(task := asyncio.create_task(self._ask(question, arguments)))
            try:
                await asyncio.wait([task])
            finally:
                self._yielding.discard(task)
                task.cancel()
            if not task.cancelled():
                return task.result()

    async def _ask(self, question: str, arguments: tuple[object, ...]) -> Any:
        async with self._turn:
            if self._reply and not self._reply.done():
                await asyncio.wait([self._reply])
            try:
                reply = await self._exchange(question, arguments)
                if "lost" in reply:
                    # It may have died of something else, such as an earlier question or the system's lack of memory.
                    reply = await self._exchange(question, arguments)
            except ChildLost as error:
                raise WorkerFailed(str(error)) from None
        if "answer" not in reply:
            raise WorkerFailed(reply.get("lost") or reply["failure"])
        return reply["answer"]

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    async def _exchange(self, question: str, arguments: tuple[object, ...]) -> Message:
        if not (self._child and self._child.alive):
            self.close()
            # -P keeps the working directory, which is the user's project, off the import path.
            self._child, self._sent = Child([sys.executable, "-P", "-m", "tile_lsp.server.worker"]), {}
        child = self._child
        changes: dict[str, str | None] = dict.fromkeys(self._sent.keys() - self._texts.keys())
        changes |= {path: text for path, text in self._texts.items() if self._sent.get(path) is not text}
        self._sent = dict(self._texts)
        child.send({"question": question, "arguments": arguments, "texts": changes})

        loop = asyncio.get_running_loop()
        self._reply = reply = loop.run_in_executor(None, _receive, child)
        try:
            return await asyncio.shield(reply)
        except asyncio.CancelledError:
            child.send({"cancel": True})
            deadline = loop.call_later(CANCEL_SECONDS, child.kill)
            reply.add_done_callback(lambda _: deadline.cancel())
            raise


def _receive(child: Child) -> Message:
    try:
        return child.receive(ANSWER_SECONDS)
    except ChildLost as error:
        return {"lost": str(error)}
    except TimeoutError:
        child.kill()
        _receive(child)  # Returns once it is gone, so that the next question starts another.
        return {"failure": f"the analysis took more than the limit of {ANSWER_SECONDS} s"}

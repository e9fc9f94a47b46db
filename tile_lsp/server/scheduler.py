"""Keeps every open file's check up to date with its text and with the files that it depends on.

There is no delay after an edit. Each edit starts a revision and cancels the one before, whose questions
then leave the worker's queue: a burst of keys costs one check, and only the newest is ever published.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol, TypeVar

import cattrs

from tile_compiler.source import Span
from tile_lsp.server.answers import OUR_BUG, Checked, Problem
from tile_lsp.server.documents import Document
from tile_lsp.server.worker_link import WorkerFailed, WorkerLink
from tile_lsp.workspace.files import may_hold_kernels

T = TypeVar("T")

POLL_SECONDS = 1.0
PAUSE_SECONDS = 0.3
"""The lull after which a quick pass is followed by a complete check. It is longer than the gap between keys."""


class Listener(Protocol):
    def checked(self, revision: "Revision", checked: Checked) -> None: ...

    def log_failure(self, trace: str) -> None: ...


class Revision:
    """An open file's text, as checked against one state of the settings and of the other files."""

    def __init__(self, document: Document, target: str | None, edited: bool) -> None:
        self.document = document
        self.target = target
        """Chosen in the editor, over what the file and its settings say."""
        self.edited = edited
        """False if something other than its own text changed."""
        self.checked: Checked | None = None
        self.analysed = False
        """Whether the worker can answer questions about it."""
        self.settled = asyncio.Event()
        """Set once it is checked or replaced."""
        self.tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    def abandon(self) -> None:
        self.settled.set()
        for task in self.tasks:
            task.cancel()


class Scheduler:
    def __init__(self, listener: Listener) -> None:
        self.revisions: dict[str, Revision] = {}
        """By URI."""
        self.texts: dict[str, str] = {}
        """By path."""
        self._listener = listener
        self._worker = WorkerLink(self.texts)
        self._poll_now = asyncio.Event()

    def edit(self, document: Document) -> None:
        earlier = self.revisions.get(document.uri)
        self.texts[document.path] = document.text
        line = document.first_change_from(earlier.document) if earlier else 1
        self._begin(Revision(document, earlier.target if earlier else None, edited=True), line)
        self._refresh_dependents(document)

    def drop(self, uri: str) -> None:
        if revision := self.revisions.pop(uri, None):
            revision.abandon()
            self.texts.pop(revision.document.path, None)
            self._refresh_dependents(revision.document)

    def refresh(self, revision: Revision, target: str | None) -> None:
        self._begin(Revision(revision.document, target, edited=False), None)

    async def current(self, uri: str) -> tuple[Revision, Checked] | None:
        """Waits for the check of the newest text. None if the file is not open."""
        while revision := self.revisions.get(uri):
            if revision.checked:
                return revision, revision.checked
            await revision.settled.wait()
        return None

    async def ask(
        self, uri: str, question: str, answer_type: type[T], *arguments: object, if_failed: T | None = None
    ) -> tuple[Document, T] | None:
        """The newest text, and the worker's answer for it. None if there is nothing to say."""
        while (current := await self.current(uri)) and current[0].analysed:
            revision = current[0]
            task = revision.start(self._ask(revision, question, *arguments))
            try:
                await asyncio.wait([task])
            finally:
                task.cancel()
            if task.cancelled():
                continue
            if failure := task.exception():
                self._listener.log_failure(str(failure))
            if self.revisions.get(uri) is revision:
                answer = if_failed if failure else task.result()
                return None if answer is None else (revision.document, cattrs.structure(answer, answer_type))
        return None

    def poll_now(self) -> None:
        self._poll_now.set()

    async def watch_disk(self) -> None:
        """Looks at the few files that the checks read. Many clients cannot watch files for us."""
        loop = asyncio.get_running_loop()
        while True:
            timer = loop.call_later(POLL_SECONDS, self.poll_now)
            await self._poll_now.wait()
            timer.cancel()
            self._poll_now.clear()
            watched = [revision for revision in self.revisions.values() if revision.analysed]
            if not watched:
                continue
            try:
                outdated = await self._worker.ask_when_idle(
                    "outdated", [revision.document.path for revision in watched]
                )
            except WorkerFailed as failure:
                self._listener.log_failure(str(failure))
                continue
            for revision in watched:
                if revision.document.path in outdated and self.revisions.get(revision.document.uri) is revision:
                    self.refresh(revision, revision.target)

    def close(self) -> None:
        self._worker.close()

    def _begin(self, revision: Revision, edited_line: int | None) -> None:
        if earlier := self.revisions.get(revision.document.uri):
            earlier.abandon()
        self.revisions[revision.document.uri] = revision
        revision.start(self._check(revision, edited_line))

    def _refresh_dependents(self, changed: Document) -> None:
        for revision in list(self.revisions.values()):
            if revision.checked and changed.path in revision.checked.dependencies and revision.document is not changed:
                self.refresh(revision, revision.target)

    async def _ask(self, revision: Revision, question: str, *arguments: object) -> Any:
        return await self._worker.ask(question, revision.document.path, revision.target, *arguments)

    async def _check(self, revision: Revision, edited_line: int | None) -> None:
        if not may_hold_kernels(revision.document.text):
            self._publish(revision, Checked())
            return
        try:
            checked = await self._check_against_current_texts(revision, complete=False)
            revision.analysed = True
            if checked.kernels and edited_line:
                revision.start(self._lower_ahead(revision, edited_line))
                await asyncio.sleep(0)  # Lets the question go out, so that the worker lowers while we publish.
            self._publish(revision, checked)
            if not checked.complete:
                await asyncio.sleep(PAUSE_SECONDS)
                complete = await self._check_against_current_texts(revision, complete=True)
                revision.checked = complete
                if (complete.problems, complete.kernels) != (checked.problems, checked.kernels):
                    self._publish(revision, complete)
        except WorkerFailed as failure:
            revision.analysed = False
            self._publish(revision, _not_checked(revision, str(failure)))

    def _publish(self, revision: Revision, checked: Checked) -> None:
        revision.checked = checked
        revision.settled.set()
        self._listener.checked(revision, checked)

    async def _lower_ahead(self, revision: Revision, line: int) -> None:
        """A hover or the side pane is likely to ask next. A failure here leaves the diagnostics standing."""
        try:
            trace = await self._ask(revision, "lower", line)
        except WorkerFailed as failure:
            trace = str(failure)
        if trace:
            self._listener.log_failure(trace)

    async def _check_against_current_texts(self, revision: Revision, complete: bool) -> Checked:
        """What a file depends on is known only afterwards, and one of those may have been edited meanwhile."""
        while True:
            before = dict(self.texts)
            ask = self._worker.ask_when_idle if complete else self._worker.ask
            checked = cattrs.structure(await ask("check", revision.document.path, revision.target, complete), Checked)
            if all(before.get(path) is self.texts.get(path) for path in checked.dependencies):
                return checked


def _not_checked(revision: Revision, trace: str) -> Checked:
    """What a quick pass found before the failure still stands."""
    document, found = revision.document, revision.checked or Checked()
    span = Span(document.path, 1, 1, 1, len(document.line(1)) + 1)
    warning = Problem("internal-error", "warning", span, f"This file could not be checked in full. {OUR_BUG}")
    return found._replace(problems=(warning, *found.problems), traces=(trace,))

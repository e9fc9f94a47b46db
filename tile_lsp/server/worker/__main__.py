"""Answers the server's questions, one at a time."""

import gc
import sys
import traceback

from tile_lsp.process import Parent

# A check makes some tens of thousands of objects, and few of them are garbage before it ends.
_COLLECT_AFTER_OBJECTS = 100_000
_READ_MAIL_WITHIN_SECONDS = 0.001


class _Cancelled(BaseException):
    """Not an `Exception`, which the compiler would report as its own crash."""


def main() -> None:
    parent = Parent()
    # The server's first message is read while the compiler loads, so that sending it never blocks.
    from tile_lsp.server.worker.questions import QUESTIONS
    from tile_lsp.server.worker.session import Session

    def checkpoint() -> None:
        # The server waits for each answer, so a message now can only withdraw the question.
        if parent.has_mail:
            raise _Cancelled

    session = Session(checkpoint)
    sys.setswitchinterval(_READ_MAIL_WITHIN_SECONDS)
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER_OBJECTS, 2, 2)
    for message in parent:
        if "question" not in message:
            continue
        try:
            session.update(message["texts"])
            checkpoint()
            parent.send({"answer": QUESTIONS[message["question"]](session, *message["arguments"])})
        except _Cancelled:
            parent.send({"failure": "cancelled"})
        except Exception:
            parent.send({"failure": traceback.format_exc()})


main()

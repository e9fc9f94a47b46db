"""Takes a job's files to the machine behind a launcher, where they get the same paths below a temporary folder."""

import base64
import json
import os
from pathlib import Path

from tile_lsp.process import Message
from tile_lsp.run.job import Job
from tile_lsp.workspace.files import InputError


def pack_files(job: Job) -> dict[str, str]:
    """The kernel's file, the modules and settings that analysis read, and the inputs. Nothing else is sent."""
    from tile_lsp.workspace.analysis import Request, Workspace

    workspace = Workspace()
    workspace.unsaved.update(job.unsaved)
    analysis = workspace.analyse(job.path, Request(job.kernel, job.arguments, specialisations=1, autotune_configs=0))
    paths = filter(None, (analysis.path, *analysis.dependencies, *analysis.settings.files, job.inputs))
    try:
        files = {path: Path(path).read_bytes() for path in paths if os.path.isfile(path) or path == job.inputs}
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    files.update(
        (path, job.unsaved[path].encode()) for path in job.unsaved.keys() & {analysis.path, *analysis.dependencies}
    )
    return {path: base64.b64encode(data).decode() for path, data in files.items()}


def _below(folder: str, path: str) -> str:
    return os.path.join(folder, os.path.normpath("/" + path.replace("\\", "/")).lstrip("/"))


def unpack_files(files: dict[str, str], folder: str, job: Job) -> Job:
    for path, data in files.items():
        copy = Path(_below(folder, path))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(base64.b64decode(data))
    return job._replace(path=_below(folder, job.path), inputs=job.inputs and _below(folder, job.inputs))


def relocate(message: Message, folder: str) -> Message:
    """With the caller's own paths again."""
    return dict(json.loads(json.dumps(message).replace(json.dumps(folder)[1:-1], ""))) if folder else message

"""Reading and writing the user's files."""

import io
import os
import re
import stat
import tokenize
from typing import NamedTuple

from tile_compiler.limits import MAX_FILE_BYTES

_KERNEL = re.compile(r"\bprim_func\b|\bT\.\w*Kernel\b")
_KERNEL_IF_TILELANG = re.compile(r"\b(?:jit|macro|Kernel)\b")


class InputError(Exception):
    """A wrong call, or a file or setting that cannot be used. The message is for the user as it stands."""


class Undecodable(InputError):
    """Bytes that Python would refuse as source."""

    def __init__(self, path: str, line: int, cause: str) -> None:
        self.line = line
        self.cause = f"This is not Python source text: {cause}. Save it as UTF-8, or declare its `coding`."
        super().__init__(f"{path}:{line}: {self.cause}")


class FileText(NamedTuple):
    text: str
    """With its own line ends, and no byte order mark."""
    encoding: str


def may_hold_kernels(text: str) -> bool:
    """A test that is cheap enough for every file of a repository."""
    if not any(word in text for word in ("prim_func", "Kernel", "tilelang")):
        return False
    return bool(_KERNEL.search(text) or ("tilelang" in text and _KERNEL_IF_TILELANG.search(text)))


def check_size(path: str, content: bytes | str) -> None:
    if len(content) > MAX_FILE_BYTES:
        limit = f"the limit of {MAX_FILE_BYTES >> 20} MiB for one file"
        raise InputError(f"{path}: not checked, as it is over {limit}. Split it, or list it under `exclude`.")


def decode(path: str, data: bytes) -> FileText:
    check_size(path, data)
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Undecodable(path, line, f"byte 0x{error.object[error.start]:02x} is not {error.encoding}") from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise Undecodable(path, 1, str(error)) from None
    if "\0" in text:
        raise Undecodable(path, text.count("\n", 0, text.index("\0")) + 1, "it holds a null byte")
    return FileText(text, encoding)


def read(path: str) -> FileText:
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"{path}: not a regular file")
        with open(path, "rb") as file:
            return decode(path, file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def replace_atomically(path: str, data: bytes, like: os.stat_result | None = None) -> None:
    """Readers see the old bytes or the new, never a mixture. `like` gives the mode and owner to keep."""
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            if like:
                file.flush()
                os.fsync(file.fileno())
        if like:
            os.chmod(temporary, stat.S_IMODE(like.st_mode))
            if hasattr(os, "geteuid") and os.geteuid() == 0:
                os.chown(temporary, like.st_uid, like.st_gid)
        os.replace(temporary, path)
    finally:
        if os.path.exists(temporary):
            os.unlink(temporary)


def rewrite(path: str, before: FileText, text: str) -> None:
    """Replaces a source file's text, keeping its encoding and mode, and any link that leads to it."""
    if read(path) != before:
        raise InputError(f"{path}: changed while it was being checked, so it was left alone")
    try:
        status = os.stat(path)
        if not status.st_mode & stat.S_IWUSR:
            raise InputError(f"{path}: read-only, so it was left alone")
        replace_atomically(os.path.realpath(path), text.encode(before.encoding), status)
    except (OSError, UnicodeEncodeError) as error:
        raise InputError(f"{path}: could not be written: {error}") from None

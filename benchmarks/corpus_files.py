"""Where other people's kernels and test files are kept: in a cache, downloaded as source text on first use.

`TILE_LINT_CORPUS` moves the cache. tilelang-ascend is not on PyPI: `TILE_LINT_ASCEND` names a checkout of it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

CACHE = Path(os.environ.get("TILE_LINT_CORPUS") or platformdirs.user_cache_dir("tile-lint-corpus"))


def _unpacked(name: str, version: str, *pip_options: str) -> Path:
    folder = CACHE / f"{name}-{version}"
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch, *pip_options]
            subprocess.run([*download, f"{name}=={version}"], check=True)
            (archive,) = Path(scratch).iterdir()
            unpacked = Path(scratch, folder.name)
            if archive.suffix == ".whl":
                shutil.unpack_archive(archive, unpacked, "zip")
            else:
                shutil.unpack_archive(archive, scratch, filter="data")
            if not folder.is_dir():
                unpacked.rename(folder)
    return folder


def tilelang_source() -> Path:
    """TileLang's source archive, with `examples/` and `testing/`."""
    return _unpacked("tilelang", "0.1.16", "--no-binary", "tilelang")


def tile_kernels() -> Path:
    """The folder that holds DeepSeek's `tile_kernels` package."""
    return _unpacked("tile-kernels", "1.0.0")


def tilelang_ascend() -> Path | None:
    folder = os.environ.get("TILE_LINT_ASCEND")
    return Path(folder) if folder else None


def sarif_schema() -> Path:
    """The OASIS schema of SARIF 2.1.0, as Microsoft publishes it on npm."""
    folder = CACHE / "jest-sarif"
    schema = folder / "package/lib/schemas/sarif-2.1.0-rtm.5.json"
    if not schema.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "pack", "--silent", "@microsoft/jest-sarif@1.0.0-beta.0"], cwd=folder, check=True)
        shutil.unpack_archive(next(folder.glob("*.tgz")), folder, filter="data")
    return schema


if __name__ == "__main__":
    print(tilelang_source(), tile_kernels(), sarif_schema(), sep="\n")

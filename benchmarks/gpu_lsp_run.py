"""Sends "Run on device" for the example GEMM to the real server, as an editor would. Needs a GPU.

python -m benchmarks.gpu_lsp_run
"""

import sys
from pathlib import Path

from benchmarks.lsp_client import Client

EXAMPLE = Path(__file__).parent.parent / "examples" / "matmul.py"


def main() -> int:
    text = EXAMPLE.read_text(encoding="utf-8")
    line = next(number for number, code in enumerate(text.splitlines()) if "T.gemm" in code)
    # `cuda` rather than `auto`, so that the interpreter cannot stand in.
    with Client(EXAMPLE.parent, options={"device": "cuda"}) as client:
        uri = client.open(EXAMPLE, text)
        result = client.result(client.start_action(uri, line, "Run on device"))
    print(result["text"])
    return 0 if result["ok"] else 1


if __name__ == "__main__":
    sys.exit(main())

"""What a run found: plain data, its JSON form, and its text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod
from types import MappingProxyType
from typing import Any, Literal, NamedTuple


class Failure(NamedTuple):
    message: str
    path: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


class RunFailed(Exception):
    """Ends a run, with what goes in its report."""

    def __init__(self, message: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.failure = Failure(message, path, line)


class Check(NamedTuple):
    against: str
    status: Literal["passed", "failed", "not checked"]
    detail: str
    worst_error: float | None = None
    """The largest absolute difference among finite values."""


class Resources(NamedTuple):
    """Of one device function. What is not known is None."""

    name: str
    shared_bytes: int | None
    grid: list[int] | None = None
    threads: int | None = None
    registers: int | None = None
    spill_bytes: int | None = None
    blocks_per_sm: int | None = None
    occupancy: float | None = None
    """The share of a multiprocessor's threads that those blocks fill."""

    def __str__(self) -> str:
        parts = (
            self.grid
            and f"{' x '.join(map(str, self.grid))} block{'s' * (prod(self.grid) != 1)} of {self.threads} threads",
            self.registers is not None and f"{self.registers} registers",
            self.spill_bytes is not None and f"{self.spill_bytes:,} bytes spilled",
            self.shared_bytes is not None and f"{self.shared_bytes:,} shared bytes",
            self.occupancy is not None and f"occupancy {self.occupancy:.0%} ({self.blocks_per_sm} at a time per SM)",
        )
        return ", ".join(part for part in parts if part)


def _rate(value: float, peak: float | None, unit: str) -> str:
    shown = f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 3}f} {unit}"
    return f"{shown}, {value / peak:.0%} of the peak of {peak:,.0f}" if peak else shown


class Report(NamedTuple):
    path: str
    kernel: str = ""
    line: int | None = None
    target: str = ""
    compiler: str = ""
    """Which compiler made the code. Empty if the interpreter ran the kernel's own statements."""
    device: str = ""
    on_gpu: bool = False
    arguments: Mapping[str, Mapping[str, str]] = MappingProxyType({})
    """Each name's `value` and `source`."""
    inputs: str = ""
    results: tuple[str, ...] = ()
    """The range of each tensor that the interpreter stored to, where it stood in for a GPU."""
    checks: tuple[Check, ...] = ()
    time_ms: float | None = None
    """The median, from CUDA events, with the L2 cache emptied before each launch."""
    spread_ms: tuple[float, float] | None = None
    """The lower and upper quartile."""
    launches_timed: int = 0
    tflops: float | None = None
    peak_tflops: float | None = None
    gbps: float | None = None
    peak_gbps: float | None = None
    resources: tuple[Resources, ...] = ()
    printed: tuple[str, ...] = ()
    """What `T.print` gave on the interpreter."""
    notes: tuple[str, ...] = ()
    saved: str | None = None
    source: str | None = None
    """TileLang's code, where that is what was asked for."""
    failure: Failure | None = None
    cancelled: bool = False
    later_kernels: tuple[int, ...] = ()
    """The lines of the other kernels that the job would also match."""

    @property
    def ok(self) -> bool:
        return self.failure is None and all(check.status != "failed" for check in self.checks)

    @property
    def summary(self) -> str:
        name = self.kernel or self.path
        if self.failure:
            return f"{name}: {str(self.failure).splitlines()[0]}"
        verbs = {"passed": "matches", "failed": "DIFFERS from", "not checked": "not checked against"}
        verdicts = [f"{verbs[check.status]} {check.against}" for check in self.checks]
        ran = f"ran on {self.device}" if self.time_ms is None else f"{self.time_ms:.4g} ms on {self.device}"
        return f"{name}: {', '.join([ran, *(verdicts or ['result not checked'])])}"

    def _arguments_by_source(self) -> Iterator[str]:
        for source in dict.fromkeys(given["source"] for given in self.arguments.values()):
            named = (f"{name}={given['value']}" for name, given in self.arguments.items() if given["source"] == source)
            yield f"{', '.join(named)} ({source})"

    def _rows(self) -> Iterator[tuple[str, object]]:
        if failure := self.failure:
            yield "Failed", (f"{failure.path}:{failure.line}: " if failure.line else "") + failure.message
        yield "Device", self.device
        yield "Compiler", self.compiler
        yield "Arguments", "\n".join(self._arguments_by_source())
        yield "Inputs", self.inputs
        yield "Results", "\n".join(self.results)
        for check in self.checks:
            yield f"Against {check.against}", f"{check.status}: {check.detail}"
        if self.time_ms is not None and self.spread_ms:
            low, high = self.spread_ms
            method = f"median of {self.launches_timed} with a cold L2; the middle half took {low:.4g} to {high:.4g}"
            yield "Time", f"{self.time_ms:.4g} ms ({method})"
        yield "Tensor cores", self.tflops and _rate(self.tflops, self.peak_tflops, "TFLOP/s")
        yield "Memory", self.gbps and f"{_rate(self.gbps, self.peak_gbps, 'GB/s')} (each tensor counted once, whole)"
        for number, resources in enumerate(self.resources, 1):
            yield f"Launch {number}" if len(self.resources) > 1 else "Launch", str(resources)
        yield "Saved", self.saved
        yield "Printed", "\n".join(self.printed)
        yield "Notes", "\n".join(self.notes)

    def rows(self) -> list[tuple[str, str]]:
        return [(label, str(value)) for label, value in self._rows() if value]

    def text(self) -> str:
        rows = self.rows()
        width = max((len(label) for label, _ in rows), default=0) + 4
        body = (f"  {label}".ljust(width) + value.replace("\n", "\n" + " " * width) for label, value in rows)
        return "\n".join([f"{self.kernel or self.path}: failed" if self.failure else self.summary, *body])

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "summary": self.summary,
            **self._asdict(),
            "arguments": dict(self.arguments),
            "checks": [check._asdict() for check in self.checks],
            "resources": [resources._asdict() for resources in self.resources],
            "failure": self.failure and self.failure._asdict(),
        }

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> Report:
        fields: dict[str, Any] = {n: tuple(data[n]) if isinstance(data[n], list) else data[n] for n in Report._fields}
        return Report(**fields)._replace(
            checks=tuple(Check(**check) for check in data["checks"]),
            resources=tuple(Resources(**resources) for resources in data["resources"]),
            failure=data["failure"] and Failure(**data["failure"]),
        )

"""Runs one kernel through both compilers on the GPU, in worker processes that a fault or a hang does not outlast."""

import argparse
import fcntl
import os
import queue
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from benchmarks.ladder import Rung
from benchmarks.oracle import setup_code
from tile_compiler.driver import Compilation
from tile_compiler.facts import Facts
from tile_compiler.generated import Generated
from tile_compiler.interpreter.execution import host_values
from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.tensors import Scalars, bytes_of, sizes_of, usage_of
from tile_compiler.ir.buffers import Buffer
from tile_compiler.lowering import lower
from tile_compiler.options import SourceFile
from tile_compiler.targets import TARGETS
from tile_lsp.process import Child, ChildLost, Message, Parent
from tile_lsp.run.checking import PATIENCE, Rehearsal, check_result, doubt_about, rehearse
from tile_lsp.run.comparison import Difference, compare, tolerance_of, verdict
from tile_lsp.run.engines import Exchange, lower_for, start_compiling
from tile_lsp.run.gpu import DeviceError, Gpu
from tile_lsp.run.launching import Loaded
from tile_lsp.run.report import Check, RunFailed
from tile_lsp.run.sampling import QUICK
from tile_lsp.run.sizes import choose_scalars, free_variables, tensors_of
from tile_lsp.run.work import tensor_operations
from tile_lsp.upstream.client import KernelCall, call_of
from tile_lsp.workspace.analysis import Request, Workspace

Results = dict[Buffer, Array]

_STEP_SECONDS = {"our kernel": 12, "TileLang's kernel": 20, "the interpreter": 30}
_OTHER_STEP_SECONDS = 90
_REST_SECONDS = 0.25


class Case(NamedTuple):
    name: str
    path: str
    function: str
    arguments: Mapping[str, str]
    line: int | None = None
    target: str = "sm_90a"
    trust_interpreter: bool = False
    """TileLang, which takes seconds to compile, is asked only if the interpreter disagrees with our result."""
    exact: bool = False

    def changed(self, **arguments: object) -> "Case":
        return self._replace(arguments={**self.arguments, **{name: str(value) for name, value in arguments.items()}})


def rung_case(rung: Rung) -> Case:
    return Case(
        rung.name,
        str(rung.path),
        rung.function,
        {name: text for name, text in rung.arguments.items() if text != "None"},
    )


class Prepared(NamedTuple):
    facts: Facts
    generated: Generated
    scalars: Scalars
    call: KernelCall
    line: int

    @property
    def bytes(self) -> int:
        return sum(bytes_of(tensor, self.scalars) for tensor in tensors_of(self.facts.kernel))

    def rehearse(self, budget: int = QUICK) -> Rehearsal:
        """Outputs that the kernel adds to start as zeros here, as their authors assume."""
        kernel = self.facts.kernel
        read = (tensor for tensor in kernel.outputs if tensor in usage_of(kernel).read)
        return rehearse(
            self.facts,
            self.scalars,
            {t: np.zeros(bytes_of(t, self.scalars), np.uint8) for t in read},
            0,
            budget,
            PATIENCE,
        )


def first_compilations(path: str, request: Request) -> Iterator[tuple[KernelCall, int, Compilation]]:
    analysis = Workspace().analyse(path, request._replace(specialisations=1, autotune_configs=0))
    for function, (compilation, *_) in analysis.report.kernels:
        call = call_of(
            SourceFile(analysis.path, analysis.text), function, compilation.specialisation, request.arguments
        )
        yield call, function.name_span.line, compilation


def prepare(case: Case) -> Prepared:
    found = list(first_compilations(case.path, Request(case.function, case.arguments, TARGETS[case.target])))
    reached = [
        each
        for each in found
        if each[1] == case.line or (case.line is None and each[2].specialisation.returned and each[2].facts)
    ]
    return prepared_from(*(reached or found)[0], case.arguments)


def prepared_from(
    call: KernelCall, line: int, compilation: Compilation, stated: Mapping[str, str] | None = None
) -> Prepared:
    lowered = lower(compilation)
    if compilation.errors or not compilation.facts or not lowered.generated:
        raise RunFailed(compilation.errors[0].message if compilation.errors else f"not lowered: {lowered.reason}")
    kernel = compilation.facts.kernel
    if any(tensor.pointer for part in usage_of(kernel) for tensor in part):
        raise RunFailed("it takes addresses, which cannot be made up")
    known = {**{name: given.value for name, given in compilation.specialisation.arguments.items()}, **(stated or {})}
    scalars = choose_scalars(
        kernel, {v: int(known[v.name]) for v in free_variables(kernel) if known.get(v.name, "").isdigit()}
    )
    arguments = {**{variable.name: repr(value) for variable, value in scalars.items()}, **call.arguments}
    scalars = host_values(compilation.facts, scalars)
    lowered, _ = lower_for(compilation, scalars)
    if not lowered.generated:
        raise RunFailed(f"not lowered: {lowered.reason}")
    return Prepared(
        compilation.facts,
        lowered.generated,
        scalars,
        call._replace(arguments=arguments),
        line,
    )


@cache
def _import_tilelang() -> None:
    exec(setup_code(), {})


def _rested(time_it: Callable[[], list[float]]) -> float:
    """Tensor-core work lowers the clock for a while afterwards, which would be charged to whoever is timed next."""
    time.sleep(_REST_SECONDS)
    return statistics.median(time_it())


class _Worker:
    def __init__(self, parent: Parent, lock: str) -> None:
        self._parent = parent
        self._lock = lock
        self._gpu = ThreadPoolExecutor(1).submit(Gpu)

    @contextmanager
    def _step(self, name: str, lock: int = 0) -> Iterator[None]:
        """Whoever is timing has the GPU alone."""
        with open(self._lock) as file:
            if lock:
                self._parent.send({"step": "waiting"})
                fcntl.flock(file, lock)
            self._parent.send({"step": name})
            yield

    def compare(self, case: Case, timed: bool, row: Message, cleanup: ExitStack) -> None:
        with self._step("our analysis"):
            prepared = facts, generated, scalars, call, _ = prepare(case)
            if (
                max(sizes_of([entry.shared_bytes for entry in generated.entries], scalars))
                > TARGETS[case.target].shared_limit
            ):
                raise RunFailed("with these arguments it needs more shared memory than the target has")
            compiling = start_compiling(generated, self._gpu.result().architecture)
        with self._step("the interpreter"):
            rehearsal = prepared.rehearse()
        usage, tolerance = usage_of(facts.kernel), 0 if case.exact else tolerance_of(facts.kernel)
        stored = [tensor for tensor in tensors_of(facts.kernel) if tensor in usage.stored]
        with self._step("our compiler"):
            binary = compiling.result()

        def run_ours() -> tuple[Loaded, Results]:
            with self._step("our kernel", fcntl.LOCK_SH):
                loaded = cleanup.enter_context(Loaded(self._gpu.result(), rehearsal.arguments))
                loaded.load(generated, binary)
                loaded.run()
                return loaded, {tensor: loaded.read(tensor) for tensor in usage.stored}

        def run_theirs() -> tuple[Any, Results]:
            with self._step("TileLang's kernel", fcntl.LOCK_SH):
                bound = Bound(kernel, exchange.params)
                bound.run()
                results = bound.results()
                return bound, {tensor: results[exchange.file(tensor, "out")] for tensor in stored}

        def differences(first: Results, second: Results) -> list[Difference]:
            with self._step("the comparison"):
                return [compare(tensor, first[tensor], second[tensor], scalars, tolerance) for tensor in stored]

        def interpreter_on(results: Results) -> Check:
            with self._step("the interpreter"):
                return check_result(facts, rehearsal, lambda tensor, _: results.get(tensor))

        def steady(first: Results, run: Callable[[], tuple[Any, Results]]) -> bool:
            return not any(each.failed for _ in range(2) for each in differences(first, run()[1]))

        loaded, ours = run_ours()
        row["ours_to_interpreter"] = (interpreted := interpreter_on(ours))[1:3]
        if case.trust_interpreter and interpreted.status != "failed":
            passed = interpreted.status == "passed"
            row.update(status="same as the interpreter" if passed else "not compared", detail=interpreted.detail)
            return
        with self._step("TileLang's compiler"):
            _import_tilelang()
            from tile_lsp.upstream.guest.running import Bound, compile_kernel

            kernel = compile_kernel(call._replace(target=self._gpu.result().architecture)._asdict())
            exchange = Exchange(facts.kernel, rehearsal.arguments, cleanup.enter_context(tempfile.TemporaryDirectory()))
        bound, theirs = run_theirs()
        found = differences(ours, theirs)
        check = verdict("TileLang", found, tolerance)
        row.update(status="same" if check.status == "passed" else "not compared", detail=check.detail)
        if check.status == "passed" and not any(data.any() for data in theirs.values()):
            row.update(status="not compared", detail="every value is zero")
        elif check.status == "failed":
            row["tilelang_to_interpreter"] = (interpreted_theirs := interpreter_on(theirs))[1:3]
            row["steady"] = {"ours": steady(ours, run_ours), "TileLang": steady(theirs, run_theirs)}
            with self._step("the interpreter"):
                doubt = not case.exact and doubt_about(facts, rehearsal, [each for each in found if each.failed])
                # Where the sample alone already differs, that is the fairer measure of the kernel's sensitivity.
                doubt = doubt or (not case.exact and interpreted.detail.partition(". But ")[2])
            if row["steady"] == {"ours": False, "TileLang": True}:
                row["status"] = "DIFFERENT"
            elif doubt:
                row["detail"] += f". But {doubt}"
            elif interpreted.status == "failed" or not row["steady"]["ours"]:
                row["status"] = "DIFFERENT"
            elif not row["steady"]["TileLang"]:
                row["status"] = "TileLang varies from run to run"
            else:
                blamed = interpreted.status == "passed" and interpreted_theirs.status == "failed"
                row["status"] = "TileLang differs from the interpreter" if blamed else "DIFFERENT"
        if timed:
            work = tensor_operations(facts, rehearsal.arguments)
            with self._step("timing", fcntl.LOCK_EX):
                times = [_rested(side) for _ in range(2) for side in (lambda: loaded.time(usage), bound.time)]
            row.update(ours_ms=min(times[::2]), tilelang_ms=min(times[1::2]), operations=work and work[0])

    def serve(self, request: Message) -> None:
        row: Message = {}
        with ExitStack() as cleanup:
            try:
                self.compare(Case(*request["case"]), request["timed"], row, cleanup)
            except Exception as error:
                known = isinstance(error, RunFailed)
                row["error"] = str(error) if known else traceback.format_exc()[-2000:]
                row["broken"] = isinstance(error, DeviceError) or "CUDA" in str(error)
        self._parent.send({"row": row})
        if "torch" in sys.modules:
            sys.modules["torch"].cuda.empty_cache()


def _ask(child: Child, case: Case, timed: bool) -> Message:
    child.send({"case": case._replace(arguments=dict(case.arguments)), "timed": timed})
    step, start = "the start", time.monotonic()
    try:
        while True:
            reply = child.receive(None if step == "waiting" else _STEP_SECONDS.get(step, _OTHER_STEP_SECONDS))
            if "row" in reply:
                row: Message = reply["row"]
                break
            step = reply["step"]
    except (TimeoutError, ChildLost) as lost:
        row = {"error": str(lost)[-600:] or "it took too long", "broken": True}
    if "error" in row:
        row.update(status=f"failed in {step}", detail=row.pop("error"))
    return {"name": case.name, "target": case.target, "seconds": round(time.monotonic() - start, 1), **row}


def benchmark_parser(description: str | None, parts: tuple[str, ...], jobs: int) -> argparse.ArgumentParser:
    def part(name: str) -> str:
        if name not in parts and not os.path.isdir(name):
            raise argparse.ArgumentTypeError(f"choose from {', '.join(parts)}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", type=part, default=list(parts), metavar="PART")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--jobs", type=int, default=jobs, help="kernels compiled side by side (default: %(default)s)")
    parser.add_argument("--json", default=os.devnull, metavar="FILE", help="also write each row here, as it comes")
    return parser


def compare_all(cases: Iterable[Case], jobs: int, timed: bool = False) -> Iterator[Message]:
    """A row for each case, as it finishes."""
    idle: queue.SimpleQueue[Child] = queue.SimpleQueue()

    def run(case: Case) -> Message:
        try:
            child = idle.get_nowait()
        except queue.Empty:
            child = Child([sys.executable, "-m", "benchmarks.gpu_cases", lock.name])
        row = _ask(child, case, timed)
        finish: Callable[[Child], Any] = Child.close if row.pop("broken", False) else idle.put
        finish(child)
        return row

    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(jobs) as pool:
        try:
            for future in as_completed([pool.submit(run, case) for case in cases]):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)
    while not idle.empty():
        idle.get().close()


if __name__ == "__main__":
    connection = Parent()
    worker = _Worker(connection, sys.argv[1])
    for message in connection:
        worker.serve(message)

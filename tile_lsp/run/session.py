"""One run from start to finish: analyse, make inputs, execute, check, time."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from math import inf
from typing import Protocol

import numpy as np

from tile_compiler.driver import Compilation
from tile_compiler.facts import Facts
from tile_compiler.findings import Refusal
from tile_compiler.generated import Generated
from tile_compiler.interpreter.execution import Outcome, host_values
from tile_compiler.interpreter.numbers import Array
from tile_compiler.interpreter.tensors import Scalars, usage_of
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.kernel import Kernel
from tile_compiler.lowering import lower
from tile_lsp import __version__
from tile_lsp.run import engines
from tile_lsp.run.checking import PATIENCE, Fetch, Rehearsal, check_result, rehearse
from tile_lsp.run.choosing import choose
from tile_lsp.run.comparison import describe
from tile_lsp.run.gpu import DeviceError, Gpu
from tile_lsp.run.inputs import archive_of, describe_inputs, portable, read_arrays, tensor_bytes
from tile_lsp.run.job import Job
from tile_lsp.run.launching import Loaded
from tile_lsp.run.nvrtc import Binary, Unavailable
from tile_lsp.run.reference import check_reference, label_of
from tile_lsp.run.report import Failure, Report, Resources, RunFailed
from tile_lsp.run.sampling import QUICK, THOROUGH
from tile_lsp.run.sizes import check_admitted, choose_scalars, free_variables, number_for, tensors_of
from tile_lsp.run.work import bytes_moved, tensor_operations
from tile_lsp.upstream.client import KernelCall, Upstream
from tile_lsp.workspace.files import InputError
from tile_lsp.workspace.outcome import crash_report

_TRY_TILELANG = "`--engine tilelang` runs it with your own TileLang"


class Host(Protocol):
    """What lasts from one run to the next."""

    def gpu(self) -> Gpu:
        """Raises `Unavailable`."""

    def upstream(self, with_tilelang: bool) -> Upstream: ...

    def progress(self, step: str, report: Report, timed: bool = False) -> None:
        """A step that is `timed` is ended from outside if it overruns, and `report` is then all that is left."""


class Session:
    def __init__(self, job: Job, host: Host, cleanup: ExitStack) -> None:
        self._job = job
        self._host = host
        self._cleanup = cleanup
        self.report = Report(os.path.abspath(job.path))
        self.archive: bytes | None = None
        """The `.npz` file to save."""
        self._call: KernelCall

    def _step(self, step: str, timed: bool = False) -> None:
        self._host.progress(step, self.report, timed)

    def _update(self, **fields: object) -> None:
        self.report = self.report._replace(**fields)  # type: ignore[arg-type]

    def _note(self, note: str) -> None:
        self._update(notes=(*self.report.notes, note))

    def _analyse(self, target: str | None) -> Compilation:
        compilation, self._call, self.report = choose(self._job, target)
        return compilation

    def emit(self) -> None:
        """TileLang's own code for the kernel."""
        if facts := self._analyse(self._job.target).facts:
            self._settle(facts.kernel)
        self._step("Lowering with TileLang")
        answer = engines.ask(self._host.upstream(True), "lower_kernel", self._call, repeats=1)
        self._update(source=answer.source, compiler="TileLang")
        if answer.status == "warning":
            self._note(f"TileLang: {answer.message}")

    def _device_for(self, compilation: Compilation) -> tuple[Gpu | None, Compilation]:
        job, kernel = self._job, compilation.facts.kernel if compilation.facts else None
        if job.device == "cpu" or kernel is None or (job.engine == "tilelang" and kernel.target.family != "cuda"):
            return None, compilation
        try:
            if kernel.target.family != "cuda":
                raise Unavailable(f"kernels for {kernel.target.name} run on the interpreter only")
            gpu = self._host.gpu()
            if gpu.target is None or (kernel.target_declared and not gpu.can_run(kernel.target)):
                raise Unavailable(f"the {gpu.name} (sm_{gpu.sm}) cannot run code for {kernel.target.name}")
        except Unavailable as missing:
            if job.device == "cuda" or job.engine == "tilelang":
                raise RunFailed(f"{missing}; `--device cpu` runs the kernel on the interpreter") from None
            self._note(f"No GPU was used: {missing}.")
            return None, compilation
        return gpu, compilation if gpu.can_run(kernel.target) else self._analyse(gpu.target.name)

    def _settle(self, kernel: Kernel) -> tuple[Scalars, dict[Buffer, Array]]:
        """Gives every size and scalar a value. The arrays are those of `--inputs`."""
        job, variables = self._job, free_variables(kernel)
        asked = job.arguments.keys() & {variable.name for variable in variables}
        known = {**{name: {"value": job.arguments[name], "source": "--arg"} for name in asked}, **self.report.arguments}
        if sampled := [name for name, given in known.items() if given["source"] == "sample" and name.isidentifier()]:
            self._note(
                f"Nothing in the code gives {', '.join(sampled)}, so samples were used, which may not suit the kernel. "
                "Give yours with `--arg`, a `# <typecheck>` comment or `tile-lint record`."
            )
        stated = {v: number_for(v, known[v.name]["value"]) for v in variables if v.name in known}
        arrays, settled = read_arrays(kernel, job.inputs, stated) if job.inputs else ({}, stated)
        scalars = choose_scalars(kernel, settled)
        check_admitted(scalars)
        chosen = {
            v.name: {"value": repr(scalars[v]), "source": "inputs" if v in settled else "our default"}
            for v in variables
        }
        self._update(arguments={**chosen, **known})
        # Factory arguments that stayed symbols are plain numbers to TileLang.
        self._call = self._call._replace(
            arguments={**{n: a["value"] for n, a in chosen.items()}, **self._call.arguments}
        )
        return scalars, arrays

    def _inputs(self, facts: Facts) -> tuple[Scalars, dict[Buffer, Array]]:
        for tensor in (tensor for tensors in usage_of(facts.kernel) for tensor in tensors if tensor.pointer):
            message = f"`{tensor.name}` is made from an address that the caller gives, and we cannot make one up"
            raise RunFailed(message, tensor.origin.span.path, tensor.origin.span.line)
        scalars, arrays = self._settle(facts.kernel)
        return host_values(facts, scalars), {t: tensor_bytes(t, array, scalars) for t, array in arrays.items()}

    def _rehearse(self, facts: Facts, scalars: Scalars, given: Mapping[Buffer, Array], budget: int | None) -> Rehearsal:
        self._step("Running on the interpreter", timed=True)
        patience = min(PATIENCE, self._job.timeout / 4) if self.report.on_gpu else inf
        rehearsal = rehearse(facts, scalars, given, self._job.seed, budget, patience)
        self._update(inputs=describe_inputs(facts.kernel, rehearsal.arguments, given, rehearsal.style, self._job.seed))
        if isinstance(rehearsal.outcome, Outcome):
            self._update(printed=tuple(rehearsal.outcome.printed))
            if guarded := rehearsal.outcome.guarded:
                places = dict.fromkeys(f"`{buffer.name}` at line {at.span.line}" for at, buffer in guarded.items())
                self._note(f"Accesses reach outside {', '.join(places)}; there loads give 0 and stores are dropped.")
        return rehearsal

    def _compile(
        self, compilation: Compilation, scalars: Scalars, architecture: str
    ) -> tuple[Generated, Callable[[], Binary]] | str:
        """The code and a way to wait for its binary, or why there is none."""
        lowered, note = engines.lower_for(compilation, scalars)
        if note:
            self._note(note)
        if lowered.crash and self.report.on_gpu:
            raise InputError(crash_report(self.report.path, lowered.crash))
        if lowered.generated is None:
            return f"tile-lint cannot compile this kernel ({lowered.reason})"
        return lowered.generated, engines.start_compiling(lowered.generated, architecture).result

    def _on_interpreter(self, compilation: Compilation, facts: Facts) -> None:
        job, kernel = self._job, facts.kernel
        self._update(device="the CPU interpreter")
        scalars, given = self._inputs(facts)
        compiling = self._compile(compilation, scalars, kernel.target.name) if kernel.target.family == "cuda" else None
        everything = job.save or (job.reference and len(kernel.launches) > 1)
        rehearsal = self._rehearse(facts, scalars, given, None if everything else THOROUGH)
        outcome = rehearsal.outcome
        if isinstance(outcome, Refusal):
            raise outcome
        if rehearsal.samples and not any(len(rehearsal.samples[launch].blocks) for launch in rehearsal.launches):
            raise RunFailed(
                "its blocks wait for each other, and all of them would take the interpreter long; "
                "give smaller sizes with `--arg`, or run them anyway with `--save`"
            )
        if rehearsal.scope:
            later = f", none after launch {len(rehearsal.launches)}" * (rehearsal.launches != kernel.launches)
            self._note(f"Only {rehearsal.scope} were run{later}; `--save` runs them all.")
        stored = ((t, data, outcome.stored.get(t)) for t, data in outcome.tensors.items() if t in kernel.params)
        self._update(results=tuple(describe(t, data, at) for t, data, at in stored if at is None or at.size))
        self._conclude(facts, rehearsal, lambda tensor, _: outcome.tensors.get(tensor), outcome.stored)
        if isinstance(compiling, str):
            self._note(f"Registers are not known: {compiling}.")
        elif compiling:
            self._step("Compiling")
            try:
                binary = compiling[1]()
                self._update(compiler=f"{self._our_compiler(binary)} (compiled for its figures, and not run)")
            except (Unavailable, RunFailed) as missing:
                binary = None
                self._note(f"Registers are not known: {missing}")
            self._update(resources=engines.resources_of(compiling[0], binary, scalars))

    def _our_compiler(self, binary: Binary) -> str:
        return f"tile-lint {__version__}'s code for {self.report.target}, through {binary.compiler}"

    def _with_our_code(self, compilation: Compilation, facts: Facts, gpu: Gpu) -> None:
        scalars, given = self._inputs(facts)
        compiling = self._compile(compilation, scalars, gpu.architecture)
        if isinstance(compiling, str):
            raise RunFailed(f"{compiling}; {_TRY_TILELANG}, and `--device cpu` on the interpreter")
        generated, wait_for_binary = compiling
        rehearsal = self._rehearse(facts, scalars, given, QUICK)
        self._step("Compiling")
        loaded = self._cleanup.enter_context(Loaded(gpu, rehearsal.arguments))
        loaded.upload(generated)
        try:
            binary = wait_for_binary()
        except Unavailable as missing:
            raise RunFailed(str(missing)) from None
        loaded.load(generated, binary)
        resources = loaded.with_occupancy(engines.resources_of(generated, binary, scalars))
        self._update(compiler=f"{self._our_compiler(binary)} (not TileLang's)", resources=resources)
        self._step("Running on the GPU", timed=True)
        loaded.run()
        self._step("Checking the result", timed=True)
        self._update(checks=(check_result(facts, rehearsal, loaded.read),))
        self._conclude(facts, rehearsal, loaded.read, {})
        self._step("Timing on the GPU", timed=True)
        self._rates(facts, rehearsal, gpu, loaded.time(usage_of(facts.kernel)))

    def _with_tilelang(self, facts: Facts, gpu: Gpu | None) -> None:
        """Without a GPU it is a kernel for an NPU, which only TileLang's side can see."""
        upstream = self._host.upstream(True)
        scalars, given = self._inputs(facts)
        self._step("Compiling with TileLang")
        call = self._call._replace(target=gpu.architecture) if gpu and not facts.kernel.target_declared else self._call
        answer = engines.ask(upstream, "prepare_kernel", call)
        resources = tuple(Resources("", size) for size in answer.shared_bytes)
        self._update(compiler=f"TileLang {answer.details['version']} for {call.target}", resources=resources)
        self._update(device=answer.details["device"])
        if answer.status == "warning":
            self._note(f"TileLang: {answer.message}")
        rehearsal = self._rehearse(facts, scalars, given, QUICK)
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tile-lint-"))
        exchange = engines.Exchange(facts.kernel, rehearsal.arguments, folder)
        self._step("Running on the GPU", timed=True)
        try:
            answer = engines.ask(upstream, "run_kernel", call, params=exchange.params)
        except RunFailed as error:
            raise DeviceError(*error.failure) from None
        self._update(resources=tuple(Resources(**launch) for launch in answer.details["launches"]) or resources)
        self._step("Checking the result", timed=True)
        self._update(checks=(check_result(facts, rehearsal, exchange.read),))
        self._conclude(facts, rehearsal, exchange.read, {})
        self._rates(facts, rehearsal, gpu, answer.details["times"])

    def _conclude(self, facts: Facts, rehearsal: Rehearsal, fetch: Fetch, offsets: Mapping[Buffer, Array]) -> None:
        """Saves the result, and compares it with the user's function. `offsets` are where it is known, if not all."""
        job, kernel, arguments = self._job, facts.kernel, rehearsal.arguments
        stored = [tensor for tensor in tensors_of(kernel) if tensor in usage_of(kernel).stored]
        results = {t: data for t in stored if (job.save or job.reference) and (data := fetch(t, None)) is not None}
        if job.save:
            self.archive = archive_of({t.name: portable(t, data, arguments.scalars) for t, data in results.items()})
        if job.reference:
            self._step(f"Calling {label_of(job.reference)}")
            defaults = {name: given["value"] for name, given in self.report.arguments.items()}
            call = self._call._replace(function=job.reference, arguments={**defaults, **self._call.arguments})
            check = check_reference(self._host.upstream(False), call, kernel, rehearsal, results, offsets)
            self._update(checks=(*self.report.checks, check))

    def _rates(self, facts: Facts, rehearsal: Rehearsal, gpu: Gpu | None, times: list[float]) -> None:
        low, median, high = np.quantile(times, (0.25, 0.5, 0.75)).tolist()
        self._update(time_ms=median, spread_ms=(low, high), launches_timed=len(times), peak_gbps=gpu and gpu.peak_gbps)
        self._update(gbps=bytes_moved(facts.kernel, rehearsal.arguments) / median / 1e6)
        if work := tensor_operations(facts, rehearsal.arguments):
            self._update(tflops=work[0] / median / 1e9, peak_tflops=gpu and gpu.peak_tflops(work[1]))

    def run(self) -> None:
        job = self._job
        if job.engine == "tilelang" and job.device == "cpu":
            raise InputError("`--engine tilelang` needs a GPU, so it does not go with `--device cpu`")
        self._step("Checking")
        gpu, compilation = self._device_for(self._analyse(job.target))
        if self.report.later_kernels and (job.inputs or job.save or job.reference):
            lines = ", ".join(map(str, (self.report.line, *self.report.later_kernels)))
            raise InputError(f"{job.path}: there are kernels at lines {lines}; choose one with `--kernel` or `--line`")
        if errors := compilation.errors:
            more = f"\n`tile-lint check` shows this and {len(errors) - 1} more." if errors[1:] else ""
            message = f"not run, because of an error: {errors[0].message} [{errors[0].rule}]{more}"
            raise RunFailed(message, errors[0].span.path, errors[0].span.line)
        if compilation.crash:
            raise InputError(crash_report(self.report.path, compilation.crash))
        if compilation.facts is None:
            raise RunFailed(f"the kernel's signature is not known: {lower(compilation).reason}")
        if job.engine == "tilelang":
            self._update(on_gpu=True)
            return self._with_tilelang(compilation.facts, gpu)
        if gpu is None:
            return self._on_interpreter(compilation, compilation.facts)
        self._update(device=gpu.name, on_gpu=True)
        return self._with_our_code(compilation, compilation.facts, gpu)

    def failed(self, error: RunFailed | Refusal | MemoryError) -> None:
        if isinstance(error, RunFailed):
            self._update(failure=error.failure)
        elif isinstance(error, Refusal):
            place = (error.origin.span.path, error.origin.span.line) if error.origin else ()
            self._update(failure=Failure(f"{error.construct}; {_TRY_TILELANG}", *place))
        else:
            self._update(
                failure=Failure("there is too little memory for these tensors; give smaller sizes with `--arg`")
            )

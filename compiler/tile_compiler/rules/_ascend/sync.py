"""Waits that nothing answers, and data that passes between cores or pipes with no wait."""

from collections.abc import Iterator

from tile_compiler.analysis.proofs import evidence
from tile_compiler.analysis.sites import Site, Survey, survey
from tile_compiler.facts import Facts
from tile_compiler.findings import Finding, finding
from tile_compiler.ir.buffers import Scope
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.printer import show
from tile_compiler.ir.statements import For, Opaque, While
from tile_compiler.ops.annotation import ImportSource
from tile_compiler.ops.ascend.cores import moved, pipe_of, stated_core
from tile_compiler.ops.ascend.hardware import (
    Pipe,
    is_950,
    syncs_itself,
)
from tile_compiler.ops.ascend.sync import CrossFlag, Flag, SyncAll
from tile_compiler.ops.intrinsic import Intrinsic
from tile_compiler.rules._ascend.pipes import between_pipes, overlap
from tile_compiler.rules._text import switched_off

_ONE_VECTOR_CORE = 4
"""The cross-core mode in which the two sides know a flag by different ids."""


def unordered(facts: Facts) -> Iterator[Finding]:
    kernel, found = facts.kernel, facts.of(survey)
    yield from (hangs := list(_never_set(facts)))
    if hangs or kernel.pass_configs.get("unknown"):
        return
    if not syncs_itself(kernel):
        yield from between_pipes(facts)
    if not is_950(kernel) and not any(launch.options.get("refusal") for launch in kernel.launches):
        yield from _between_cores(found)


def _never_set(facts: Facts) -> Iterator[Finding]:
    """Waits that no statement answers. Each id is reported once."""
    found = facts.of(survey)
    if any(isinstance(stmt, Opaque | Intrinsic | ImportSource) for stmt in found.contexts):
        return
    flags = [stmt for stmt in found.contexts if isinstance(stmt, Flag | CrossFlag)]
    sets, reported = [flag for flag in flags if flag.action == "set"], set()
    for wait in flags:
        channel, number = _channel(wait), _id(wait)
        alike = [each for each in sets if _channel(each) == channel]
        if wait.action == "set" or (channel, number) in reported or getattr(wait, "mode", None) == _ONE_VECTOR_CORE:
            continue
        if all(_id(each).hi < number.lo or number.hi < _id(each).lo for each in alike):
            reported.add((channel, number))
            flag = (
                f"flag {show(number)} from {channel[0]} to {channel[1]}"
                if channel
                else f"cross-core flag {show(number)}"
            )
            yield finding(
                "ascend-missing-sync",
                wait.origin,
                f"This waits for {flag}, which nothing sets, so the core hangs. Set it after the step to wait for.",
                related=[(each.origin, f"this sets id {show(_id(each))}") for each in alike[:1]],
                because=switched_off(branch.origin for branch in facts.kernel.inactive),
            )


def _channel(flag: Flag | CrossFlag) -> tuple[Pipe, Pipe] | None:
    return (flag.source, flag.target) if isinstance(flag, Flag) else None


def _id(flag: Flag | CrossFlag) -> Expr:
    return flag.event if isinstance(flag, Flag) else flag.flag


def _between_cores(found: Survey) -> Iterator[Finding]:
    syncs = [stmt for stmt in found.contexts if isinstance(stmt, CrossFlag | SyncAll | Opaque | Intrinsic)]

    def synced(site: Site, action: str) -> bool:
        """Whether the site's core may set a flag after it, or wait for one before it."""
        for stmt in syncs:
            parents = found.contexts[stmt].parents
            same_core = stated_core(parents) == stated_core(site.context.parents)
            if same_core and getattr(stmt, "action", action) == action:
                in_one_loop = any(isinstance(p, For | While) and p in site.context.parents for p in parents)
                if in_one_loop or (found.positions[stmt] > site.position) == (action == "set"):
                    return True
        return False

    for storage, sites in found.by_storage.items():
        transfers = [site for site in sites if storage.scope is Scope.GLOBAL and site.exact and moved(site.stmt)]
        for write, read in ((a, b) for a in transfers if a.mode != "read" for b in transfers if b.mode == "read"):
            writer, reader = (stated_core(site.context.parents) for site in (write, read))
            if write.context.launch is not read.context.launch or writer == reader:
                continue
            forward, backward = (
                synced(write, "set") and synced(read, "wait"),
                synced(read, "set") and synced(write, "wait"),
            )
            if not forward and not backward and overlap(found, write.region, read.region):
                yield finding(
                    "ascend-missing-sync",
                    read.origin,
                    f"The {reader} core reads `{storage.name}` while the {writer} core may still be writing it. Put "
                    f'`T.set_cross_flag("{pipe_of(write.stmt)}", 0)` after the store and `T.wait_cross_flag(0)` before '
                    "this, or turn on `TL_ASCEND_AUTO_CV_COMBINE` and `TL_ASCEND_AUTO_CV_SYNC`"
                    + ("." if "workspace" in storage.name else ", which order tensors named `workspace...`."),
                    related=[(write.origin, f"the {writer} core writes `{storage.name}` here")],
                    because=evidence(read),
                )
                break

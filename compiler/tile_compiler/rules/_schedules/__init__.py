"""The checks behind invalid-schedule. Each may assume that those before it found nothing."""

from itertools import chain

from tile_compiler.facts import Facts
from tile_compiler.ir.statements import Launch, Stmt
from tile_compiler.ops.ws_schedule import AnnotateSchedule
from tile_compiler.rules._schedules.declarations import Fault, Plan, declaration_faults
from tile_compiler.rules._schedules.handshakes import handshake_faults
from tile_compiler.rules._schedules.statements import statement_faults


def first_fault(facts: Facts, annotation: Stmt, launch: Launch) -> Fault | None:
    assert isinstance(annotation, AnnotateSchedule)
    plan = Plan(annotation)
    faults = chain(declaration_faults(plan, launch), handshake_faults(plan), statement_faults(facts, plan, launch))
    return next(faults, None)

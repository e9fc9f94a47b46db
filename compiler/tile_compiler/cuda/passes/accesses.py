"""What each thread-level statement touches, worked out once for all the passes."""

from tile_compiler.ir.statements import Access, Stmt


class Accesses(dict[Stmt, list[Access]]):
    def __missing__(self, stmt: Stmt) -> list[Access]:
        found = self[stmt] = stmt.accesses()
        return found

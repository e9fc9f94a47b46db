"""A small table of which thread holds which element of a fragment."""

from tile_compiler.layout.algebra import Layout

_ROWS, _COLUMNS = 4, 8


def picture(layout: Layout) -> str:
    """The corner of the last two axes that have a size. Neighbours that one thread holds share a cell."""
    axes = [axis for axis, extent in enumerate(layout.shape) if extent > 1][-2:]
    if not axes:
        return ""
    *above, across = axes

    def owner(at: dict[int, int]) -> int:
        return layout.owner([at.get(axis, 0) for axis in range(len(layout.shape))]).lo

    def cells(axis: int, most: int) -> tuple[dict[int, str], bool]:
        """The first index and the label of each cell, and whether the axis goes on."""
        extent, corner = layout.shape[axis], owner({})
        steps = (step for step in range(1, extent) if layout.padded[axis] % step == 0)
        run = next((step for step in steps if owner({axis: step}) != corner), extent)
        starts = range(0, extent, run)
        labels = {at: f"{at}-{min(at + run, extent) - 1}" if run > 1 else str(at) for at in starts[:most]}
        return labels, len(starts) > most

    columns, wider = cells(across, _COLUMNS)
    rows, taller = cells(above[0], _ROWS) if above else ({0: ""}, False)
    table = [["row\\col" if above else "index", *columns.values(), "..." * wider]]
    for row, label in rows.items():
        owners = [f"t{owner(dict.fromkeys(above, row) | {across: column})}" for column in columns]
        table.append([label, *owners, ""])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table]
    return "\n".join(lines + ["...".rjust(widths[0])] * taller)

"""The range of an integer operator's result, from the ranges of its operands."""

_MAX_SHIFT = 64


def binary_range(op: str, a_lo: int, a_hi: int, b_lo: int, b_hi: int) -> tuple[int, int] | None:
    """An interval that holds the mathematical result, or None if nothing useful is known."""
    match op:
        case "add":
            return a_lo + b_lo, a_hi + b_hi
        case "sub":
            return a_lo - b_hi, a_hi - b_lo
        case "mul":
            corners = (a_lo * b_lo, a_lo * b_hi, a_hi * b_lo, a_hi * b_hi)
            return min(corners), max(corners)
        case "min":
            return min(a_lo, b_lo), min(a_hi, b_hi)
        case "max":
            return max(a_lo, b_lo), max(a_hi, b_hi)
        # Dividing by zero has no result, so a divisor that is not negative is at least 1.
        case "floordiv" if b_lo >= 0 < b_hi:
            corners = (a_lo // max(b_lo, 1), a_lo // b_hi, a_hi // max(b_lo, 1), a_hi // b_hi)
            return min(corners), max(corners)
        case "floormod" if b_lo >= 0 < b_hi:
            return 0, (min(a_hi, b_hi - 1) if a_lo >= 0 else b_hi - 1)
        case "floordiv" | "truncdiv":
            return -max(-a_lo, a_hi), max(-a_lo, a_hi)
        case "bitand" if a_lo >= 0 or b_lo >= 0:
            return 0, min(hi for lo, hi in ((a_lo, a_hi), (b_lo, b_hi)) if lo >= 0)
        case "bitor" | "bitxor" if a_lo >= 0 and b_lo >= 0:
            return 0, (1 << max(a_hi, b_hi).bit_length()) - 1
        case "shr" if b_lo >= 0:
            return min(a_lo >> min(b_lo, _MAX_SHIFT), 0), max(a_hi >> min(b_lo, _MAX_SHIFT), 0)
        case "shl" if a_lo >= 0 and b_lo >= 0 and b_hi < _MAX_SHIFT:
            return a_lo << b_lo, a_hi << b_hi
    return None

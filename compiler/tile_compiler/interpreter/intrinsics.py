"""The value of each `Call`, keyed by the names in `ops.scalars`."""

import math
from collections.abc import Callable

import numpy as np

from tile_compiler.interpreter.access import load
from tile_compiler.interpreter.frame import THREAD, Frame
from tile_compiler.interpreter.numbers import (
    Array,
    Value,
    convert,
    float_limits,
    pack,
    reinterpret,
    stored_type,
    unpack,
    widen,
)
from tile_compiler.interpreter.races import Ordering
from tile_compiler.interpreter.stores import FOLDS, accumulate
from tile_compiler.interpreter.values import evaluate, evaluates, uniform
from tile_compiler.ir.buffers import Buffer
from tile_compiler.ir.expr import TRUE, Address, Call, Expr, Text
from tile_compiler.targets import WARP

Model = Callable[[Call, Frame], Value]

_SAME_NAME = "abs floor ceil trunc exp exp2 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh"
_SAME_NAME += " asin acos atan asinh acosh atanh atan2 pow fmod hypot copysign nextafter isnan isinf isfinite"

MATH: dict[str, Callable[..., Value]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"__{name}": getattr(np, name) for name in ("exp", "log", "log2", "log10", "sin", "cos", "tan")},
    **dict.fromkeys(("round", "nearbyint"), np.rint),
    **dict.fromkeys(("exp10", "__exp10"), lambda x: 10**x),
    **dict.fromkeys(("rsqrt", "ieee_frsqrt"), lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(("fast_rcp", "ieee_frcp"), lambda x: 1 / x),
    **dict.fromkeys(("fmul", "mul2", "ieee_mul"), np.multiply),
    **dict.fromkeys(("add2", "ieee_add"), np.add),
    **dict.fromkeys(("sub2", "ieee_sub"), np.subtract),
    **dict.fromkeys(("fma", "fma2", "ieee_fmaf"), lambda x, y, z: x.astype(np.float64) * y + z),
    "not": np.logical_not,
    "neg": np.negative,
    "bitnot": np.invert,
    "abs2": np.abs,
    "max2": np.fmax,
    "min2": np.fmin,
    "ieee_fsqrt": np.sqrt,
    "ieee_fdiv": np.divide,
    "round_ties_away_from_zero": lambda x: np.trunc(x.astype(np.float64) + np.copysign(0.5, x)),
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "clamp_symmetric": lambda x, y: np.copysign(np.minimum(np.abs(x), np.abs(y)), x) * np.copysign(1, y),
    "pow_of_int": lambda x, n: x ** n.astype(x.dtype),
    "ldexp": lambda x, n: np.ldexp(x, n.astype(np.int32)),
}
_MODELS: dict[str, Model] = {}


def models(*names: str) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        _MODELS.update(dict.fromkeys(names, model))
        return model

    return register


def text_of(operand: Expr) -> str:
    return operand.value if isinstance(operand, Text) else ""


def apply_math(name: str, operands: tuple[Expr, ...], call: Call, frame: Frame) -> Value:
    """A directed rounding moves a result by one unit in the last place at most, so it is ignored."""
    values = [widen(evaluate(operand, frame)) for operand in operands if not isinstance(operand, Text)]
    return convert(MATH[name](*values), call.dtype)


@evaluates(Call)
def _call(call: Call, frame: Frame) -> Value:
    if call.name in MATH:
        return apply_math(call.name, call.operands, call, frame)
    if call.name not in _MODELS:
        raise frame.refusal(f"`T.{call.name}`")
    return _MODELS[call.name](call, frame)


def _bits(operand: Expr, frame: Frame) -> Array:
    held = stored_type(operand.dtype)
    return np.asarray(evaluate(operand, frame)).astype(held).view(f"u{held.itemsize}").astype(np.uint64)


@models("popcount", "clz", "__ffs")
def _count_bits(call: Call, frame: Frame) -> Value:
    bits = _bits(call.operands[0], frame)
    if call.name == "__ffs":
        bits = np.where(bits, bits ^ (bits - np.uint64(1)), 0)
    if call.name != "clz":
        return convert(np.bitwise_count(bits), call.dtype)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> np.uint64(shift)
    return convert(max(32, call.operands[0].dtype.bits) - np.bitwise_count(bits), call.dtype)


@models("__fns")
def _nth_set_bit(call: Call, frame: Frame) -> Value:
    """Counting from `base`, upwards for a positive offset and downwards for a negative one."""
    mask, base, offset = (np.asarray(evaluate(operand, frame), np.int64) for operand in call.operands)
    found: Value = np.where((offset == 0) & (mask >> base & 1 == 1), base, -1)
    seen: Value = 0
    for distance in range(WARP):
        position = base + distance * np.sign(offset)
        is_set = (position >= 0) & (position < WARP) & (mask >> position % WARP & 1 == 1)
        seen = seen + is_set
        found = np.where(is_set & (seen == np.abs(offset)), position, found)
    return convert(found, call.dtype)


@models("reinterpret")
def _reinterpret(call: Call, frame: Frame) -> Value:
    return reinterpret(evaluate(call.operands[0], frame), call.operands[0].dtype, call.dtype)


@models("cast")
def _cast(call: Call, frame: Frame) -> Value:
    operand, rounding, saturate = call.operands[:3]
    if text_of(rounding) not in ("", "rn"):
        raise frame.refusal(f"a cast with the rounding `{text_of(rounding)}`")
    value = widen(evaluate(operand, frame))
    if call.dtype.is_float and call.dtype.bits == 8 and not saturate.lo:
        return value.astype(stored_type(call.dtype))
    if call.dtype.is_float and saturate.lo and call.dtype.bits == 16 and text_of(rounding):
        greatest = float(float_limits(call.dtype).max)
        value = np.clip(value, -greatest, greatest)
    return convert(value, call.dtype)


@models("make_vector")
def _make_vector(call: Call, frame: Frame) -> Value:
    return np.concatenate([frame.full(evaluate(part, frame), part.dtype.lanes) for part in call.operands], axis=-1)


@models("extract_lane")
def _extract_lane(call: Call, frame: Frame) -> Value:
    vector, lane = call.operands
    chosen = np.clip(frame.full(evaluate(lane, frame)), 0, vector.dtype.lanes - 1)
    return np.take_along_axis(frame.full(evaluate(vector, frame), vector.dtype.lanes), chosen, axis=-1)


def target_of(address: Expr, frame: Frame) -> tuple[Buffer, tuple[Expr, ...]]:
    if not isinstance(address, Address):
        raise frame.refusal("an access through a computed pointer")
    return address.buffer, address.indices


@models("atomic_add", "atomic_max", "atomic_min")
def _atomic(call: Call, frame: Frame) -> Value:
    kind = call.name.removeprefix("atomic_")
    return accumulate(frame, *target_of(call.operands[0], frame), call.operands[1], kind, keep=True)


@models("atomic_load")
def _atomic_load(call: Call, frame: Frame) -> Value:
    return load(frame, *target_of(call.operands[0], frame))


@models("any_of", "all_of")
def _any_or_all(call: Call, frame: Frame) -> Value:
    values = widen(load(frame, *target_of(call.operands[0], frame), uniform(call.operands[1], frame))) != 0
    return (np.any if call.name == "any_of" else np.all)(values, axis=-1, keepdims=True)


def load_bytes(frame: Frame, address: Expr, size: int, wanted: Expr = TRUE) -> Array:
    """Zeros on the lanes where they are not wanted."""
    buffer, indices = target_of(address, frame)
    raw = frame.full(np.uint8(0), size)
    if reading := frame.where(evaluate(wanted, frame)):
        values = load(reading, buffer, indices, size * 8 // buffer.dtype.storage_bits)
        return np.where(reading.active, pack(values, buffer.dtype), raw)
    return raw.copy()


@models("load_words")
def _load_words(call: Call, frame: Frame) -> Value:
    return unpack(load_bytes(frame, call.operands[0], call.dtype.bytes_for(1), call.operands[1]), call.dtype)


def threads_of(frame: Frame, call: Call) -> Array:
    if frame.vars or frame.cores:
        raise frame.refusal(f"`T.{call.name}` outside thread-level code")
    return frame.positions(THREAD)


def _of_thread(frame: Frame, value: Value, thread: Array) -> Array:
    every = frame.full(value, np.shape(value)[-1] if np.ndim(value) else 1)
    return np.take_along_axis(every, frame.full(np.minimum(thread, frame.shape[THREAD] - 1)), axis=THREAD)


@models("shfl_sync", "shfl_xor", "shfl_up", "shfl_down")
def _shuffle(call: Call, frame: Frame) -> Value:
    value, given, width = (evaluate(operand, frame) for operand in call.operands[:3])
    thread, given, width = threads_of(frame, call), np.asarray(given, np.int64) % WARP, np.asarray(width, np.int64)
    first = thread - thread % width
    if call.name == "shfl_sync":
        return _of_thread(frame, value, first + given % width)
    source = thread ^ given if call.name == "shfl_xor" else thread + given * (1 if call.name == "shfl_down" else -1)
    # A lane may reach into an earlier segment by xor, but never into a later one.
    valid = (source < first + width) & ((source >= first) | (call.name == "shfl_xor"))
    return _of_thread(frame, value, np.where(valid, source, thread))


def _per_warp(frame: Frame, call: Call, fold: np.ufunc, values: Value) -> Array:
    thread = threads_of(frame, call).ravel()
    return fold.reduceat(frame.full(values), thread[::WARP], axis=THREAD)[:, thread // WARP]


@models(*(f"warp_reduce_{kind}" for kind in ("sum", "max", "min", "bitand", "bitor")))
def _warp_reduce(call: Call, frame: Frame) -> Value:
    fold = FOLDS[call.name.removeprefix("warp_reduce_")]
    return convert(_per_warp(frame, call, fold, widen(evaluate(call.operands[0], frame))), call.dtype)


def _ballot(frame: Frame, call: Call, votes: Value) -> Array:
    return _per_warp(
        frame, call, np.bitwise_or, (votes & frame.active).astype(np.int64) << threads_of(frame, call) % WARP
    )


@models("any_sync", "all_sync", "ballot_sync", "activemask")
def _vote(call: Call, frame: Frame) -> Value:
    if not call.operands:
        return convert(_ballot(frame, call, True), call.dtype)
    votes, members = widen(evaluate(call.operands[0], frame)) != 0, _bits(call.operands[1], frame).astype(np.int64)
    found = _ballot(frame, call, ~votes if call.name == "all_sync" else votes) & members
    return convert({"any_sync": found != 0, "all_sync": found == 0}.get(call.name, found), call.dtype)


@models("match_any_sync", "match_all_sync")
def _match(call: Call, frame: Frame) -> Value:
    value, members = (_bits(operand, frame) for operand in call.operands)
    thread = threads_of(frame, call)
    first, members = thread - thread % WARP, members.astype(np.int64) & _ballot(frame, call, True)
    same = members & sum(
        (_of_thread(frame, value, first + lane) == value).astype(np.int64) << lane for lane in range(WARP)
    )
    return convert(same if call.name == "match_any_sync" else np.where(same == members, members, 0), call.dtype)


@models("shuffle_elect")
def _elect(call: Call, frame: Frame) -> Value:
    return threads_of(frame, call) % (uniform(call.operands[0], frame) or frame.shape[THREAD]) == 0


@models("syncthreads_count", "syncthreads_and", "syncthreads_or")
def _block_vote(call: Call, frame: Frame) -> Value:
    threads_of(frame, call)
    if frame.batch.machine.lowered:
        for block, active in enumerate(frame.active[:, :, 0]):
            frame.batch.state(Ordering, frame).meet(block, active)
    yes = np.sum((widen(evaluate(call.operands[0], frame)) != 0) & frame.active, axis=THREAD, keepdims=True)
    everyone = np.sum(frame.active, axis=THREAD, keepdims=True)
    return convert({"syncthreads_and": yes == everyone, "syncthreads_or": yes > 0}.get(call.name, yes), call.dtype)

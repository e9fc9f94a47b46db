"""`T.rng_*`: each thread's stream of Philox 4x32-10, numbered as cuRAND numbers them."""

import numpy as np

from tile_compiler.interpreter.frame import Frame
from tile_compiler.interpreter.intrinsics import models, text_of, threads_of
from tile_compiler.interpreter.numbers import Array, Value
from tile_compiler.interpreter.values import evaluate
from tile_compiler.ir.dtypes import FLOAT64
from tile_compiler.ir.expr import Call, Expr

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_LOW = 0xFFFFFFFF


def philox(seed: Array, sequence: Array, position: Array) -> Array:
    """The word at a position of a stream. All three are uint64."""
    words = [position >> 2 & _LOW, position >> 34, sequence & _LOW, sequence >> 32]
    keys = [seed & _LOW, seed >> 32]
    for _ in range(10):
        first, second = words[0] * _MULTIPLIERS[0], words[2] * _MULTIPLIERS[1]
        words = [second >> 32 ^ words[1] ^ keys[0], second & _LOW, first >> 32 ^ words[3] ^ keys[1], first & _LOW]
        keys = [key + step & _LOW for key, step in zip(keys, _KEY_STEPS, strict=True)]
    chosen: Array = np.choose((position & 3).astype(int), words)
    return chosen.astype(np.uint32)


class _Streams:
    def __init__(self, frame: Frame) -> None:
        self.state = np.zeros((3, *frame.shape), np.uint64)
        """The seed, the sequence and the position."""
        self.spare = np.full(frame.shape, np.nan, np.float32)
        """Normal values are made in pairs."""

    def bits(self, taking: Array) -> Array:
        words = philox(*self.state)
        self.state[2] += taking
        return words

    def uniform(self, taking: Array) -> Array:
        return self.bits(taking).astype(np.float32) * np.float32(2**-32) + np.float32(2**-33)

    def normal(self, taking: Array) -> Array:
        fresh = taking & np.isnan(self.spare)
        radius, angle = np.sqrt(-2 * np.log(self.uniform(fresh))), self.uniform(fresh) * np.float32(2 * np.pi)
        values = np.where(fresh, radius * np.sin(angle), self.spare)
        self.spare = np.where(fresh, radius * np.cos(angle), np.where(taking, np.float32("nan"), self.spare))
        return values


def seed_streams(frame: Frame, seed: Expr, sequence: Expr, offset: Expr, generator: Expr) -> None:
    if "Philox" not in text_of(generator) or frame.vars:
        raise frame.refusal("`T.rng_init`, other than of Philox in thread-level code")
    streams = frame.batch.state(_Streams, frame)
    for part, value in zip(streams.state, (seed, sequence, offset), strict=True):
        np.copyto(part, np.asarray(evaluate(value, frame)), "unsafe", frame.active)
    streams.spare[frame.active] = np.nan


@models("rng_rand", "rng_rand_float")
def _draw(call: Call, frame: Frame) -> Value:
    threads_of(frame, call)
    if call.dtype == FLOAT64:
        raise frame.refusal("random float64 values")
    streams = frame.batch.state(_Streams, frame)
    if not call.operands:
        return streams.bits(frame.active)
    return (streams.normal if text_of(call.operands[0]) == "normal" else streams.uniform)(frame.active)

"""The GPU path, against a stand-in for the driver whose kernel is a Python function of the launch's parameters."""

import ctypes
import itertools
from contextlib import ExitStack

import ml_dtypes
import numpy as np
import pytest

from tile_lsp.run.gpu import DeviceError, Gpu
from tile_lsp.run.job import Job
from tile_lsp.run.session import Session

driver = pytest.importorskip("cuda.bindings.driver")
OK = driver.CUresult.CUDA_SUCCESS


def at(address, count, dtype):
    return np.frombuffer((ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address), dtype)


class StandIn:
    """Device memory is host memory. Each launch takes a millisecond."""

    def __init__(self, monkeypatch, kernel):
        self.memory, self.now, self.events, self.kernel = {}, 0, {}, kernel
        handles = itertools.count(1)
        attributes = {"CAPABILITY_MAJOR": 8, "CAPABILITY_MINOR": 0, "THREADS_PER_MULTIPROCESSOR": 2048}
        functions = {
            "cuDeviceGetName": lambda *_: b"Stand-in\0 ",
            "cuDeviceGetAttribute": lambda key, _: next((v for k, v in attributes.items() if k in key.name), 1 << 20),
            "cuOccupancyMaxActiveBlocksPerMultiprocessor": lambda *_: 16,
            "cuMemAlloc": self.allocate,
            "cuMemFree": self.memory.pop,
            "cuMemsetD8Async": lambda address, value, size, _: ctypes.memset(address, value, size),
            "cuMemcpyHtoD": ctypes.memmove,
            "cuMemcpyDtoH": ctypes.memmove,
            "cuEventRecord": lambda event, _: self.events.update({event: self.now}),
            "cuEventElapsedTime": lambda start, end: self.events[end] - self.events[start],
        }
        plain = "Init DeviceGet DevicePrimaryCtxRetain CtxSetCurrent CtxSynchronize ModuleLoadData ModuleUnload"
        plain += " ModuleGetFunction FuncSetAttribute MemsetD32Async EventCreate EventSynchronize EventDestroy"
        functions |= {f"cu{name}": lambda *_: next(handles) for name in plain.split()}
        for name, function in functions.items():
            monkeypatch.setattr(driver, name, lambda *arguments, function=function: (OK, function(*arguments)))
        monkeypatch.setattr(driver, "cuInit", lambda _: (OK,))
        monkeypatch.setattr(driver, "cuLaunchKernel", self.launch)

    def allocate(self, size):
        block = np.empty(size, np.uint8)
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def launch(self, *arguments):
        self.now += 1
        x, y, rows = (int(pointer) for pointer in at(arguments[-2], 3, np.uint64))
        count = int(at(rows, 1, np.int32)[0]) * 96
        x, y = (int(at(pointer, 1, np.uint64)[0]) for pointer in (x, y))
        return (self.kernel(at(x, count, ml_dtypes.bfloat16).astype(np.float32), at(y, count, np.float32)) or OK,)

    def gpu(self):
        return Gpu()

    def progress(self, *_):
        pass


def run(path, monkeypatch, kernel, **arguments):
    host = StandIn(monkeypatch, kernel)
    with ExitStack() as cleanup:
        session = Session(Job(str(path), arguments=arguments), host, cleanup)
        session.run()
    assert len(host.memory) == 1  # only the buffer that empties the cache is kept
    return session.report


def right(x, y):
    y[:] = x * 3


def test_a_right_result_is_passed_and_timed(scale, monkeypatch):
    report = run(scale, monkeypatch, right, rows="100")
    assert report.ok and report.target == "sm_80" and report.checks[0].status == "passed"
    assert report.time_ms == 1 and report.gbps == pytest.approx(100 * 96 * (2 + 4) / 1e6)
    assert report.resources[0].grid == [13] and report.resources[0].occupancy == 0.5
    assert "not TileLang's" in report.text() and "rows=100 (--arg)" in report.text()


def test_one_wrong_element_in_the_last_block_of_a_large_launch_is_found(scale, monkeypatch):
    def wrong(x, y):
        y[:] = x * 3
        y[-2] += 0.5

    monkeypatch.setattr("tile_lsp.run.session.QUICK", 100_000)
    (check,) = run(scale, monkeypatch, wrong, rows="1003").checks
    assert check.status == "failed" and "`y[1002, 94]`" in check.detail and "of 126 blocks" in check.detail


def test_a_difference_that_a_rounding_would_explain_is_neither_passed_nor_failed(scale, monkeypatch):
    scale.write_text(scale.read_text().replace("x[bx * 8 + i, j] * factor", "T.sin(x[bx * 8 + i, j] * 1e6)"))

    def off(x, y):
        y[:] = np.sin(x * np.float32(1e6))
        y[::10] += 1

    (check,) = run(scale, monkeypatch, off).checks
    assert check.status == "not checked" and "differ" in check.detail and "one bit" in check.detail


def test_a_few_values_far_off_are_not_put_down_to_rounding(scale, monkeypatch):
    scale.write_text(scale.read_text().replace("x[bx * 8 + i, j] * factor", "T.sin(x[bx * 8 + i, j] * 1e6)"))

    def off(x, y):
        y[:] = np.sin(x * np.float32(1e6))
        y[-1] += 100

    assert run(scale, monkeypatch, off).checks[0].status == "failed"


def test_an_illegal_address_is_explained(scale, monkeypatch):
    with pytest.raises(DeviceError, match="illegal address"):
        run(scale, monkeypatch, lambda *_: driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS)

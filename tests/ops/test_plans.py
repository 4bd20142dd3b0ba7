"""Which launches a call turns into. Nothing here runs a kernel, except to check the packing one."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from gpulab import ops
from gpulab.core.hardware import Device, architecture, named_device
from gpulab.core.operands import view_at
from gpulab.core.tensor import Tensor
from gpulab.kernels.gemm import register_tile
from gpulab.kernels.rung import TransposeRung
from gpulab.kernels.transpose.operation import TransposeProblem
from gpulab.runtime.work import Operand
from gpulab.sim.host import DeviceArray
from tests.ops.arrays import LAYOUTS, assert_close, product, random

NEWER_THAN_HOPPER = Device(
    "a newer card", replace(architecture("sm_89"), name="sm_120", capability=(12, 0)), 170
)


def tensor_of(array):
    return Tensor(0, array.shape, array.strides, array.dtype)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x.T,
        lambda x: x[2],
        lambda x: x[-1, None],
        lambda x: x[1:5:2, ::-3],
        lambda x: x[4:2],
        lambda x: x.reshape(-1, 2, 3),
        lambda x: x[:, 2:6].view(np.uint64),
    ],
)
def test_a_tensor_is_viewed_as_numpy_views_an_array(operation):
    array = np.arange(48, dtype=np.int32).reshape(6, 8)
    tensor = operation(tensor_of(array))
    seen = view_at(array.ctypes.data + tensor.offset, tensor, array)
    np.testing.assert_array_equal(seen, operation(array), strict=True)


def test_operands_that_meet_a_rungs_needs_are_not_copied():
    a = np.empty((256, 256), np.float32)
    (launch,) = ops.gemm_launches(a, a, kernel="vectorized")
    assert launch.args[0] is a


def test_a_misaligned_operand_is_packed():
    a = DeviceArray(np.empty((256, 256), np.float32))
    shifted = DeviceArray(np.empty(256 * 256 + 1, np.float32))[1:].reshape(256, 256)
    launches = ops.gemm_launches(shifted, a, kernel="vectorized")
    assert [launch.own for launch in launches] == [False, True]


def test_pitched_operands_keep_their_shape_and_get_aligned_rows():
    array = np.empty((5, 24), np.float16)
    problem = TransposeProblem(named_device(None), tensor_of(array), None)
    fitting, unfit = tensor_of(array[:, :19]).T, tensor_of(array[:, :19].copy())
    assert problem.packed(fitting, order="either", align=16, pitched=True) is fitting
    copy = problem.packed(unfit, align=16, pitched=True)
    assert (copy.shape, copy.strides[0] % 16, copy.strides[1]) == ((5, 19), 0, 2)


@dataclass(frozen=True)
class OnlyPacks(TransposeRung):
    name = "only_packs"
    order: str = "row"

    def plan(self, p):
        p.packed(p.a, order=self.order, multiple=(8, 64))


@pytest.mark.parametrize("gap", [0, 1, 2, 4])
@pytest.mark.parametrize("shape", [(3, 20), (9, 5), (40, 142), (9, 1028)], ids=str)
def test_halves_are_packed_whole_in_whatever_words_their_rows_allow(shape, gap):
    a = random(np.float16)(shape[0], shape[1] + gap)[:, : shape[1]]
    (launch,) = OnlyPacks().launches(a)
    launch.args[1][...] = 0xFFFF
    launch.simulate()
    expected = np.pad(a, ((0, -shape[0] % 8), (0, -shape[1] % 64)))
    np.testing.assert_array_equal(launch.args[1].view(np.float16), expected)


@pytest.mark.parametrize("order", ["row", "column"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_packing_pads_with_zeros(layout, order):
    a = LAYOUTS[layout](random(np.float32), 67, 70)
    (launch,) = OnlyPacks(order).launches(a)
    launch.args[1][...] = 0xFFFFFFFF
    launch.simulate()
    packed = launch.args[1].view(np.float32)
    expected = np.pad(a, ((0, 5), (0, 58)))
    np.testing.assert_array_equal(packed, expected if order == "row" else expected.T)


@pytest.mark.parametrize(
    "device, expected",
    [("T4", "tensor_core"), ("A100", "multistage"), (NEWER_THAN_HOPPER, "multistage")],
)
def test_each_card_gets_the_best_rung_that_it_has(device, expected):
    a = np.empty((4096, 4096), np.float16)
    chosen = ops.gemm_launches(a, a.T, device=device)
    named = ops.gemm_launches(a, a.T, device=device, kernel=expected)
    assert [launch.kernel for launch in chosen] == [launch.kernel for launch in named]


def test_a_rung_simulates_and_traces_itself():
    make = random(np.float32)
    a, b, out = make(8, 64).T, make(8, 64), make(64, 64)
    rung = register_tile(block_m=64, block_n=64)
    report = rung.simulate(a, b, out=out, device="T4")
    assert_close(out, product(a, b))
    assert report.counters["flops"] == 2 * 64 * 64 * 8
    assert rung.trace(a, b).report.counters == report.counters


@pytest.mark.parametrize("k", [1, 3, 9, 33, 65])
def test_padding_keeps_workspace_in_proportion(k):
    a = Operand((2**26, k), "float16").tensor(0)
    problem = TransposeProblem(named_device(None), a, None)
    problem.packed(a, align=16, pitched=True)
    (workspace,) = problem.finished().workspaces
    assert workspace.nbytes <= 2**26 * max(16, 2 * 2 * k)

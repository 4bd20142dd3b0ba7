"""`gpulab.gemm` on the shapes, layouts and types that models use."""

import math

import numpy as np
import pytest

import gpulab
from gpulab.core.dtypes import named
from gpulab.core.hardware import named_device
from gpulab.kernels.gemm import clustered, matvec, multistage, persistent, skinny, sliced_k, split_k
from gpulab.kernels.gemm.benchmark import work
from gpulab.runtime.work import Operand

SMALL = dict(block_m=32, block_n=32, block_k=8, warp_m=16, warp_n=32, thread_m=4, thread_n=4)
H200 = named_device("H200")


def operands(m, n, k, dtype, order="F"):
    rng = np.random.default_rng([m, n, k])
    a, b, bias = (rng.uniform(-1, 1, shape).astype(dtype) for shape in ((m, k), (k, n), n))
    return a, np.asarray(b, order=order), bias


def launches(shape, dtype):
    return work(*shape, dtype=dtype, b_order="F").launches(H200)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(33, 36, 48), (33, 36, 44), (5, 35, 43)], ids=str)
@pytest.mark.parametrize(
    "rung", [sliced_k(**SMALL, slices=2), split_k(**SMALL, slices=1, splits=9)], ids=["1", "9"]
)
def test_float32_operands_are_read_as_they_come(rung, shape, order):
    a, b, bias = operands(*shape, np.float32, order)
    assert all(launch.own for launch in rung.launches(a, b))
    d = gpulab.gemm(a, b, bias=bias, kernel=rung)
    np.testing.assert_allclose(d, a.astype(float) @ b + bias, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 9, 1028), (6, 7, 301), (9, 1, 3)], ids=str)
@pytest.mark.parametrize("rung", [matvec, matvec(block_m=4, threads=64)], ids=["1", "4"])
def test_matvec(rung, shape):
    a, b, bias = operands(*shape, np.float32)
    d = gpulab.gemm(a, b, alpha=2, bias=bias, kernel=rung)
    np.testing.assert_allclose(d, 2 * a.astype(float) @ b + bias, atol=1e-3)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "rung",
    [
        persistent(block_n=80),
        clustered(block_m=64, block_n=96),
        clustered(block_m=64, block_n=64, side_by_side=True),
        skinny(block_n=64, splits=2),
    ],
    ids=["persistent", "clustered", "side by side", "skinny"],
)
def test_edge_tiles_that_overlap_their_neighbours_apply_the_epilogue_once(rung, order):
    a, b, bias = operands(150, 171, 72, np.float16, order)
    c = np.random.default_rng(0).uniform(-1, 1, (150, 171)).astype(np.float16)
    out = np.full_like(c, np.nan)
    rung.simulate(np.asarray(a, order=order), b, c, alpha=2, beta=3, bias=bias, out=out)
    np.testing.assert_allclose(out, 2 * a.astype(float) @ b + 3.0 * c + bias, atol=0.02)


@pytest.mark.parametrize(
    "rung",
    [multistage, persistent(block_n=64), skinny, skinny(splits=2)],
    ids=["multistage", "persistent", "skinny", "split"],
)
def test_bfloat16_keeps_values_beyond_the_range_of_float16(rung):
    pytest.importorskip("ml_dtypes")
    a, b, bias = operands(20, 40, 136, named("bfloat16"))
    a, out = (a * 2.0**20).astype(a.dtype), np.empty((20, 40), a.dtype)
    rung.simulate(a, b, bias=bias, out=out)
    wanted = a.astype(float) @ b.astype(float) + bias.astype(float)
    np.testing.assert_allclose(out.astype(float), wanted, rtol=2**-8, atol=16)


def test_a_card_without_bfloat16_says_so():
    with pytest.raises(TypeError, match="bfloat16"):
        work(64, 64, 64, dtype="bfloat16").launches(named_device("T4"))


@pytest.mark.parametrize("rung", [persistent(block_n=64), skinny], ids=lambda rung: rung.name)
def test_realigning_copies_the_smaller_operand_to_whole_lines(rung):
    a, b, _ = operands(20, 72, 136, np.float16)
    copy, product = rung(realign=True).launches(a, b)
    assert copy.args[1].view(a.dtype).shape == a.shape and copy.args[1].strides[0] % 128 == 0
    assert product.kernel is rung.launch(a, b).kernel
    out = np.empty((20, 72), np.float16)
    rung(realign=True).simulate(a, b, out=out)
    np.testing.assert_allclose(out, a.astype(float) @ b, atol=0.01)


def test_long_rows_of_halves_are_packed_whole():
    a, b, _ = operands(9, 3, 1029, np.float16)
    out = np.empty((9, 3), np.float16)
    skinny.simulate(a, b, out=out)
    np.testing.assert_allclose(out, a.astype(float) @ b, atol=0.03)


def test_a_small_float32_product_is_not_worth_packing_for_however_many_rows_it_has():
    assert all(launch.own for launch in launches((3000, 1101, 70), "float32"))
    assert not all(launch.own for launch in launches((3000, 1101, 7000), "float32"))


def random_shapes():
    """Of the benchmark's kinds, but not its own."""
    rng = np.random.default_rng(0)
    for _ in range(12):
        wide, deep = 8 * rng.integers(375, 2400, 2)
        yield int(rng.integers(1, 129)), int(wide), int(deep)
        yield int(rng.integers(32, 300)), 8 * int(rng.integers(4, 40)), int(deep) + 16000
        yield (8 * int(rng.integers(64, 320)),) * 3


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_no_shape_leaves_most_sms_idle_and_only_many_rows_are_worth_packing_b_for(dtype):
    for shape in random_shapes():
        planned = launches(shape, dtype)
        copied = sum(launch.args[0].size for launch in planned if not launch.own)
        assert 2 * copied < max(shape[:2]) * shape[2] or shape[0] >= 1024, shape
        first = next(launch for launch in planned if launch.own)
        assert math.prod(np.atleast_1d(first.grid)) >= H200.sm_count / 3, shape


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "shape",
    [(2**27, 3, 3), (3, 2**27, 3), (3, 3, 2**27), (2**26, 1, 1), (100, 3001, 18001)],
    ids=str,
)
def test_workspace_is_in_proportion_to_the_operands(shape, dtype):
    m, n, k = shape
    sizes = {}

    def note(tensor):
        if tensor.buffer > 4:  # a, b, c, bias and out come first
            span = max(np.multiply(tensor.shape, tensor.strides))
            sizes[tensor.buffer] = max(span, sizes.get(tensor.buffer, 0))

    for launch in launches(shape, dtype):
        launch.with_arrays(note)
    given = sum(Operand(each, dtype).nbytes for each in ((m, k), (k, n), (m, n)))
    assert sum(sizes.values()) <= 4.5 * given

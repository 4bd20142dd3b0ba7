"""16-bit products whose rows do not start on a 16-byte boundary."""

import numpy as np
import pytest

import gpulab
from gpulab import cuda, ops
from gpulab.core.dtypes import named
from gpulab.kernels.gemm import clustered, mma_matvec, persistent, skinny
from tests.hopper.test_rungs import on_gpu, on_simulator

IN_PLACE = {
    "mma_matvec": mma_matvec,
    "two tiles each way": mma_matvec(block_m=32, block_n=16, warps=3, steps=1),
    "weights in A": mma_matvec(swap=False, warps=2),
    "pairs": skinny(copy_width=2, stages=2),
    "fours": skinny(copy_width=4, block_m=128, block_n=8, stages=4, splits=2, swap=False),
}
each_rung = pytest.mark.parametrize("rung", IN_PLACE.values(), ids=IN_PLACE)


@pytest.fixture(params=[on_simulator, pytest.param(on_gpu, marks=pytest.mark.gpu)])
def run(request):
    return request.param


def operands(m, n, k, dtype=np.float16):
    rng = np.random.default_rng([m, n, k])
    a, bt, c = (rng.uniform(-1, 1, shape).astype(dtype) for shape in ((m, k), (n, k), (m, n)))
    return a, bt.T, c


@each_rung
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (3, 9, 6), (19, 133, 331), (9, 11, 332), (2, 5, 72)], ids=str
)
def test_every_element_is_summed_once_and_finished(run, rung, shape):
    a, b, c = operands(*shape)
    out = np.full_like(c, np.nan)
    run(rung, a, b, c, alpha=0.5, beta=-2, bias=c[0], activation="relu", out=out)
    wanted = 0.5 * a.astype(float) @ b - 2 * c.astype(float) + c[0]
    np.testing.assert_allclose(out, wanted.clip(0), rtol=2e-3, atol=2e-3)


@each_rung
def test_an_infinity_at_the_end_of_a_row_does_not_reach_the_rows_beside_it(run, rung):
    a, b, out = operands(5, 21, 75)
    a[2, [0, -1]] = b[[0, -1], 9] = np.inf
    run(rung, a, b, out=out)
    touched = (np.arange(5) == 2)[:, None] | (np.arange(21) == 9)
    np.testing.assert_array_equal(np.isfinite(out), ~touched)


@pytest.mark.parametrize("rung", [mma_matvec, IN_PLACE["pairs"]], ids=lambda rung: rung.name)
def test_bfloat16_in_any_layout(run, rung):
    pytest.importorskip("ml_dtypes")
    a, b, out = operands(4, 21, 262, named("bfloat16"))
    a, b = (a * 2.0**20).astype(a.dtype, order="F")[:, 1:], b[1:]
    run(rung, a, b, out=out)
    wanted = a.astype(float) @ b.astype(float)
    np.testing.assert_allclose(out.astype(float), wanted, rtol=2**-8, atol=16)


@pytest.mark.parametrize("shape", [(3, 5, 8), (75, 171, 72), (150, 67, 200)], ids=str)
@pytest.mark.parametrize(
    "rung",
    [persistent(block_n=80, sms=2), clustered(block_m=64, block_n=64)],
    ids=lambda rung: rung.name,
)
def test_plain_stores_write_all_of_d_in_place_and_nothing_beside_it(run, rung, shape):
    (a, b, c), (m, n, _) = operands(*shape), shape
    parent = np.full((m + 2, n + 2), 777, np.float16)
    if run is on_gpu:
        parent, inputs = cuda.to_device(parent), [cuda.to_device(x) for x in (a, b, c)]
    else:
        inputs = [a, b, c]
        assert len(rung(plain_stores=True).launches(a, b, out=parent[1:-1, 1:-1])) == 1
    run(rung(plain_stores=True), *inputs, beta=2, out=parent[1:-1, 1:-1])
    found = parent.copy_to_host() if run is on_gpu else parent
    wanted = np.pad(a.astype(float) @ b + 2 * c.astype(float), 1, constant_values=777)
    np.testing.assert_allclose(found, wanted, rtol=2e-3, atol=2e-3)


def test_a_large_product_with_an_odd_n_needs_no_copy():
    a, bt = (gpulab.placeholder((rows, 768), np.float16) for rows in (1000, 30001))
    assert len(ops.gemm_launches(a, bt.T, device="H200")) == 1


@pytest.mark.parametrize(
    ("device", "m", "k"),
    [("H200", m, k) for m in (1, 12, 40) for k in (4097, 4098, 4100)]
    + [("H200", 128, 4100), ("T4", 8, 4096), ("A100", 30, 4098)],
)
def test_decode_never_copies_the_weights_and_fills_the_gpu(device, m, k):
    a, bt = (gpulab.placeholder((rows, k), np.float16) for rows in (m, 8001))
    launches = ops.gemm_launches(a, bt.T, device=device)
    assert all(8001 not in launch.args[0].shape for launch in launches if not launch.own)
    assert np.prod(next(launch for launch in launches if launch.own).grid) > 64


@pytest.mark.parametrize(
    ("rung", "sizes"),
    [
        (mma_matvec, {"warps": 1}),
        (mma_matvec, {"block_m": 24}),
        (mma_matvec, {"block_n": 12}),
        (mma_matvec, {"block_m": 64, "block_n": 64}),
        (skinny, {"copy_width": 1}),
        (skinny, {"copy_width": 2, "paired": True}),
    ],
)
def test_sizes_that_cannot_work_are_refused_by_name(rung, sizes):
    with pytest.raises(ValueError, match=next(iter(sizes))):
        rung(**sizes)

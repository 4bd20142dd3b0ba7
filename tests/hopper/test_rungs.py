"""The Hopper rungs give NumPy's answer, on the simulator and on a GPU, and compile cleanly."""

import numpy as np
import pytest

import gpulab
from gpulab import cuda, ops
from gpulab.kernels.gemm import clustered, persistent, skinny, tma_wgmma, warp_specialized

side_by_side = clustered(side_by_side=True)
RUNGS = tma_wgmma, warp_specialized, persistent, clustered
each_rung = pytest.mark.parametrize("rung", RUNGS, ids=lambda rung: rung.name)
each_cluster = pytest.mark.parametrize(
    "rung", [persistent, clustered, side_by_side], ids=["1x1", "2x1", "1x2"]
)


def on_simulator(rung, *operands, **options):
    rung.simulate(*operands, **options)


def on_gpu(rung, *operands, **options):
    if cuda.get_current_device().compute_capability != (9, 0):
        pytest.skip("needs a Hopper GPU")
    gpulab.gemm(*operands, kernel=rung, **options)


@pytest.fixture(params=[on_simulator, pytest.param(on_gpu, marks=pytest.mark.gpu)])
def run(request):
    return request.param


def random(*shape, order="C"):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float16, order=order)


def assert_product(run, rung, m, n, k, orders="CF", finish=lambda product: product, **options):
    a, b = random(m, k, order=orders[0]), random(k, n, order=orders[1])
    out = np.full((m, n), np.nan, np.float16)
    run(rung, a, b, out=out, **options)
    wanted = finish(a.astype(float) @ b.astype(float))
    np.testing.assert_allclose(out, wanted, rtol=2e-3, atol=2e-3)


@each_rung
def test_the_benchmarked_tile_with_every_stage_reused(run, rung):
    assert_product(run, rung, 136, 248, 64 * rung.stages * 2 + 8)


@each_rung
@pytest.mark.parametrize("shape", [(1, 1, 1), (67, 71, 131)])
def test_shapes_that_need_packing(run, rung, shape):
    assert_product(run, rung(block_n=64), *shape)


@pytest.mark.parametrize("orders", ["CC", "FC", "FF"])
@pytest.mark.parametrize("rung", [tma_wgmma, clustered, side_by_side], ids=["tma", "2x1", "1x2"])
def test_every_layout_is_taken_as_it_is(run, rung, orders):
    a, b = random(136, 72, order=orders[0]), random(72, 120, order=orders[1])
    assert len(rung.launches(a, b)) == 1
    assert_product(run, rung(block_n=128), 136, 120, 72, orders)


@pytest.mark.parametrize("block_n", [64, 192])
@each_cluster
def test_blocks_take_several_tiles_and_the_last_band_is_short(run, rung, block_n):
    assert_product(run, rung(block_n=block_n, stages=3, sms=2, band=512), 520, block_n + 8, 72)


@pytest.mark.parametrize("steps", [1, 3, 6])
@pytest.mark.parametrize("defer_stores", [True, False])
def test_a_tile_with_few_steps_still_stores_every_panel_of_the_one_before(run, steps, defer_stores):
    rung, bias = persistent(block_m=64, block_n=144, sms=1, defer_stores=defer_stores), random(144)
    options = {"alpha": 0.5, "bias": bias, "finish": lambda product: 0.5 * product + bias}
    assert_product(run, rung, 192, 144, 64 * steps, **options)


@pytest.mark.parametrize(("defer_stores", "wanted"), [(True, "mmmmmsmsss"), (False, "mmmssmmmss")])
def test_deferred_stores_come_between_the_next_tiles_steps(defer_stores, wanted):
    rung = persistent(block_m=64, block_n=128, sms=1, defer_stores=defer_stores)
    letters = {"wgmma_commit": "m", "tma_store": "s"}
    events = rung.trace(random(128, 192), random(192, 128)).events
    calls = [event for event in events if hasattr(event, "constants") and 128 in event.threads]
    assert "".join(letters.get(call.name, "") for call in calls) == wanted


@each_rung
def test_the_fused_epilogue(run, rung):
    c, bias = random(70, 104), random(104)

    def finish(product):
        x = 0.5 * product - 2 * c.astype(float) + bias
        return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))

    options = {"c": c, "alpha": 0.5, "beta": -2, "bias": bias, "activation": "gelu"}
    assert len(rung.launches(random(70, 40), random(40, 104), **options)) == 1
    assert_product(run, rung(block_n=128), 70, 104, 40, finish=finish, **options)


def test_c_is_not_read_when_beta_is_zero(run):
    options = {"c": np.full((9, 16), np.nan, np.float16), "activation": "relu"}
    assert_product(run, persistent(block_n=64), 9, 16, 8, finish=lambda x: x.clip(0), **options)


def test_multicast_loads_a_third_less_and_the_epilogue_has_no_bank_conflicts():
    a, b = random(256, 64), random(64, 256)
    alone, shared = (rung.simulate(a, b).counters for rung in (persistent, clustered))
    assert (alone["global_load_bytes"], shared["global_load_bytes"]) == (12 * 8192, 8 * 8192)
    assert shared["tensor_flops"] == 2 * 256 * 256 * 64
    assert shared["shared_store_requests"] > 0 == shared["shared_bank_conflicts"]


def test_tiles_side_by_side_share_a():
    counters = side_by_side(block_n=64).simulate(random(128, 64), random(64, 128)).counters
    assert counters["global_load_bytes"] == 4 * 8192


@pytest.mark.parametrize(
    ("sizes", "message"),
    [({"block_n": 100}, "block_n must be"), ({"stages": 1}, "at least 2"), ({"stages": 5}, "fit")],
)
def test_sizes_that_cannot_work_are_refused(sizes, message):
    with pytest.raises(ValueError, match=message):
        clustered(**sizes)


@pytest.mark.parametrize("orders", ["CF", "FC"])
@pytest.mark.parametrize("sizes", [{"block_n": 144}, {"block_m": 64, "block_n": 80}], ids=str)
@each_cluster
def test_tiles_that_are_not_whole_panels(run, rung, sizes, orders):
    assert_product(run, rung(**sizes, sms=2), 136, 168, 72, orders)


@pytest.mark.parametrize(
    ("sizes", "shape", "orders"),
    [
        ({"block_n": 8, "stages": 2}, (1, 70, 330), "CF"),
        ({"block_n": 24, "splits": 3}, (27, 65, 456), "CC"),
        ({"block_m": 128, "swap": False, "splits": 100}, (130, 19, 136), "FF"),
        ({"block_n": 48, "splits": 2, "stages": 2, "paired": True}, (40, 150, 328), "CF"),
        ({"block_n": 16, "paired": True}, (8, 72, 72), "FC"),
    ],
)
def test_skinny_applies_the_epilogue_once_and_the_right_way_round(run, sizes, shape, orders):
    c, bias = random(*shape[:2]), random(shape[1])
    options = {"c": c, "alpha": 0.5, "beta": -2, "bias": bias, "activation": "relu"}

    def finish(product):
        return (0.5 * product - 2 * c.astype(float) + bias).clip(0)

    assert_product(run, skinny(**sizes), *shape, orders, finish, **options)


def test_the_columns_beside_out_are_left_alone(run):
    if run is on_gpu:
        parent = cuda.to_device(np.full((9, 16), 7, np.float16))
        a, b = cuda.to_device(random(9, 8)), cuda.to_device(random(8, 13))
    else:
        parent, a, b = np.full((9, 16), 7, np.float16), random(9, 8), random(8, 13)
    run(persistent(block_n=64), a, b, out=parent[:, :13])
    found = parent.copy_to_host() if run is on_gpu else parent
    assert (found[:, 13:] == 7).all() and (found[:, :13] != 7).all()


def test_another_card_is_told_what_it_lacks():
    with pytest.raises(ValueError, match="clustered needs sm_90a"):
        ops.gemm_launches(random(8, 8), random(8, 8), kernel="clustered", device="A100")


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("rung", "activation"), [*((rung, None) for rung in RUNGS), (clustered, "gelu")]
)
def test_nothing_spills_and_no_wgmma_is_serialised(rung, activation):
    a = np.empty((4096, 4096), np.float16)
    [compiled] = rung.compile(a, a.T, bias=activation and a[0], activation=activation)
    assert compiled.stack_bytes == 0
    assert "Potential Performance Loss" not in compiled.log
    assert "HGMMA.64x256x16.F32" in compiled.sass()

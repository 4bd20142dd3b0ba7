"""The Hopper kernels' mainloop: fill a stage with TMA, and multiply it with `wgmma`.

A block numbers its steps along K from the kernel's start, and they go round the ring of stages.
"""

from typing import Any

from gpulab import Array, cuda, int32, isa, uint32, unroll
from gpulab.core.hardware import WARP_SIZE
from gpulab.isa.warpgroup_mma import MMA_K, PANEL
from gpulab.kernels.gemm.hopper.tiling import Tiling
from gpulab.kernels.gemm.sizes import Pair

Ring = tuple[Array, ...]  # the stages of A, those of B, their `full` barriers and any `empty` ones
Maps = tuple[isa.TensorMap, isa.TensorMap]  # of A and B


@cuda.jit(device=True)
def ceil_div32(length: int, part: int) -> Any:
    """Division that rounds up, in 32 bits: Numba's usual 64 are slow and take two registers."""
    return int32(uint32(length + part - 1) // uint32(part))


@cuda.jit(device=True)
def warp_index() -> Any:
    """The shuffle shows the compiler that all lanes agree, so it can use uniform registers."""
    return cuda.shfl_sync(0xFFFFFFFF, int32(cuda.threadIdx.x // WARP_SIZE), 0)


@cuda.jit(device=True)
def stage_and_phase(tile: Tiling, step: int) -> tuple[Any, Any]:
    """A step's stage, and the phase that this stage's barriers are in while it is used."""
    count, stages = uint32(step), uint32(tile.stages)  # unsigned division is cheaper
    return count % stages, count // stages


@cuda.jit(device=True)
def inside(start: int, side: int, length: int, multiple: int) -> Any:
    """Move a tile that hangs over an edge back, because TMA fills in zeros slower than it loads.

    It then overlaps its neighbour, and both store the same values there. It still starts at a
    `multiple`, which along a matrix's rows should be a whole sector.
    """
    return int32(min(start, max(ceil_div32(length, multiple) * multiple - side, 0)))


@cuda.jit(device=True)
def box_corner(outer: int, k: int, transposed: bool) -> Pair:
    """Where a tensor map finds the box that starts at row `outer` of A or column `outer` of B."""
    return (k, outer) if transposed else (outer, k)


@cuda.jit(device=True)
def load_stage(tile: Tiling, ring: Ring, stage: int, maps: Maps, corner: Pair, k: int) -> None:
    """One thread starts a whole stage's loads. Its `full` barrier counts the bytes in."""
    (tiles_a, tiles_b, full), (a, b) = ring[:3], maps
    isa.mbarrier_arrive_expect(full, stage, tile.stage_bytes)
    for first in unroll(0, tile.rows_a, tile.box_a):
        row, col = box_corner(corner[0] + first, k, tile.transpose_a)
        isa.tma_load(tiles_a[stage, first:], a, row, col, full, stage)
    for first in unroll(0, tile.rows_b, tile.box_b):
        row, col = box_corner(corner[1] + first, k, tile.transpose_b)
        isa.tma_load(tiles_b[stage, first:], b, row, col, full, stage, tile.evict_b_first)


@cuda.jit(device=True)
def multiply_stage(
    tile: Tiling, ring: Ring, step: int, accumulator: Array, consumer: int, first: bool
) -> None:
    """Wait for a step's stage, and start this warpgroup's share of its product, as one group."""
    tiles_a, tiles_b, full = ring[:3]
    stage, phase = stage_and_phase(tile, step)
    a, b = tiles_a[stage].reshape(tile.consumers, PANEL, PANEL)[consumer], tiles_b[stage]
    isa.mbarrier_wait(full, stage, phase)
    isa.wgmma_fence()
    for k in unroll(0, PANEL, MMA_K):
        add = k > 0 or not first  # the first product overwrites, so nothing has to be zeroed
        isa.wgmma(accumulator, a, b, k, tile.block_n, add, tile.transpose_a, tile.transpose_b)
    isa.wgmma_commit()

"""A producer for rows that TMA cannot read: one or two warpgroups copy them with `cp.async`."""

from typing import Any

from gpulab import Array, cuda, int32, isa, uint32, unroll
from gpulab.isa.warpgroup_mma import PANEL
from gpulab.kernels.gemm.hopper.mainloop import Ring, stage_and_phase
from gpulab.kernels.gemm.hopper.tiling import VECTOR
from gpulab.kernels.gemm.sizes import Pair

ROWS_AT_ONCE = 8  # the swizzle's period, so a thread's place in its rows never changes


@cuda.jit(device=True)
def copy_rows(tile: Any, rows: int, target: Array, matrix: Array, top: int, k: int) -> None:
    """Start this thread's copies of `rows` × 64 elements, swizzled as TMA would leave them."""
    element = uint32(cuda.threadIdx.x) % tile.producers * tile.copy_width
    y, x = element // PANEL, element % PANEL
    row, col, swizzled = int32(top + y), k + x, (y, x ^ (y * VECTOR))
    rows_left = int32(len(matrix) - row if col < matrix.shape[1] else 0)
    for down in unroll(0, rows, ROWS_AT_ONCE):
        source, inside = (row + down, col), down < rows_left
        isa.cp_async(target[down:], swizzled, matrix, source, tile.copy_width, inside)


@cuda.jit(device=True)
def copy_stages(tile: Any, ring: Ring, operands: Any, corner: Pair, first: int, steps: int) -> None:
    """Fill the ring, from step `first` of K. A thread waits for its copies `lag` steps later."""
    (tiles_a, tiles_b, full, empty), (a, bt) = ring, operands
    for step in range(steps + tile.lag):
        if step < steps:
            stage, phase = stage_and_phase(tile, step)
            isa.mbarrier_wait(empty, stage, phase - 1)
            copy_rows(tile, tile.block_m, tiles_a[stage], a, corner[0], (first + step) * PANEL)
            copy_rows(tile, tile.block_n, tiles_b[stage], bt, corner[1], (first + step) * PANEL)
        isa.cp_async_commit()
        if step >= tile.lag:
            isa.cp_async_wait(tile.lag)
            isa.fence_proxy_async()
            isa.mbarrier_arrive(full, stage_and_phase(tile, step - tile.lag)[0])

"""Clusters: two neighbouring tiles need the same B, or the same A, so each block loads half."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from gpulab import Array, cuda, isa, uint64, unroll
from gpulab.isa import TensorMap
from gpulab.isa.warpgroup_mma import PANEL, WARPGROUP
from gpulab.kernels.gemm.epilogue import Epilogue, Terms
from gpulab.kernels.gemm.hopper import tuning
from gpulab.kernels.gemm.hopper.epilogue import finish_for
from gpulab.kernels.gemm.hopper.k16_persistent import (
    Persistent,
    consume_tiles,
    count_tiles,
    tile_corner,
)
from gpulab.kernels.gemm.hopper.mainloop import (
    Maps,
    Ring,
    box_corner,
    ceil_div32,
    stage_and_phase,
    warp_index,
)
from gpulab.kernels.gemm.hopper.tiling import Tiling
from gpulab.kernels.gemm.operation import GemmProblem
from gpulab.kernels.gemm.sizes import Pair

CLUSTER = 2
EVERY_RANK = (1 << CLUSTER) - 1


@cuda.jit(device=True)
def share_stage(tile: Tiling, ring: Ring, stage: int, maps: Maps, corner: Pair, k: int) -> None:
    """Load this block's own operand, and every second box of the shared one for both blocks."""
    (tiles_a, tiles_b, full), (a, b) = ring[:3], maps
    isa.mbarrier_arrive_expect(full, stage, tile.stage_bytes)  # the other block sends the rest
    for first in unroll(0, tile.rows_a, tile.box_a):
        row, col = box_corner(corner[0] + first, k, tile.transpose_a)
        if tile.cluster_n == 1:
            isa.tma_load(tiles_a[stage, first:], a, row, col, full, stage)
        elif first // tile.box_a % CLUSTER == isa.cluster_rank():
            isa.tma_multicast(tiles_a[stage, first:], a, row, col, full, stage, EVERY_RANK)
    for first in unroll(0, tile.rows_b, tile.box_b):
        row, col = box_corner(corner[1] + first, k, tile.transpose_b)
        if tile.cluster_m == 1:
            isa.tma_load(tiles_b[stage, first:], b, row, col, full, stage, tile.evict_b_first)
        elif first // tile.box_b % CLUSTER == isa.cluster_rank():
            isa.tma_multicast(tiles_b[stage, first:], b, row, col, full, stage, EVERY_RANK)


@cuda.jit(device=True)
def release_to_both(tile: Tiling, empty: Array, step: int) -> None:
    """Both producers write into this block's stage, so both must hear that it is free."""
    stage, _ = stage_and_phase(tile, step)
    rank = cuda.threadIdx.x % WARPGROUP
    if rank < CLUSTER:
        isa.mbarrier_arrive_remote(empty, stage, rank)


@cuda.jit(device=True)
def wait_for_last_releases(tile: Tiling, empty: Array, steps: int) -> None:
    """A block must not end while the other may still arrive at its barriers."""
    for step in range(steps, steps + tile.stages):
        stage, phase = stage_and_phase(tile, step)
        isa.mbarrier_wait(empty, stage, phase - 1)


@cache
def build(tile: "Clustered", epilogue: Epilogue) -> Any:
    stages, element = tile.stages, tile.element
    finish = finish_for(epilogue)

    @cuda.jit(launch_bounds=(tile.threads, 1), cluster=CLUSTER)
    def clustered_gemm(
        a: TensorMap, b: TensorMap, d: Any, terms: Terms, m: int, n: int, k: int
    ) -> None:
        tiles_a = cuda.shared.array((stages, tile.rows_a, PANEL), element, alignment=1024)
        tiles_b = cuda.shared.array((stages, tile.rows_b, PANEL), element, alignment=1024)
        full = cuda.shared.array(stages, uint64)
        empty = cuda.shared.array(stages, uint64)
        ring = tiles_a, tiles_b, full, empty
        tiles, steps = count_tiles(tile, m, n), ceil_div32(k, PANEL)
        corner = tile_corner(tile, 0, m, n)

        if cuda.threadIdx.x < stages:
            isa.mbarrier_init(full, cuda.threadIdx.x, 1)
            isa.mbarrier_init(empty, cuda.threadIdx.x, CLUSTER * tile.consumers)
            isa.prefetch_tensor_map(a)
            isa.prefetch_tensor_map(b)
            if not tile.plain_stores:
                isa.prefetch_tensor_map(d)
        isa.cluster_sync()
        if tile.lets_next_start:
            isa.follow_previous_kernel()
        else:
            isa.wait_for_previous_kernel()

        warp = warp_index()
        if warp < 4:  # the producer
            isa.setmaxnreg_dec(tile.producer_registers)
            if warp == 0 and isa.elect_one():
                for done in range(tiles):
                    if done > 0:
                        corner = tile_corner(tile, done, m, n)
                    for i in range(steps):
                        stage, phase = stage_and_phase(tile, done * steps + i)
                        isa.mbarrier_wait(empty, stage, phase - 1)
                        share_stage(tile, ring, stage, (a, b), corner, i * PANEL)
                wait_for_last_releases(tile, empty, tiles * steps)
        else:  # the consumers
            isa.setmaxnreg_inc(tile.consumer_registers)
            consume_tiles(tile, ring, steps, finish, (d, terms, (m, n)), release=release_to_both)

    return clustered_gemm


@dataclass(frozen=True)
class Clustered(Persistent):
    """Persistent clusters of two blocks, which multicast B and so read a third less from L2."""

    name = "clustered"
    side_by_side: bool = False  # the two tiles share A, and not B

    cluster_m = property(lambda t: 1 if t.side_by_side else CLUSTER)
    cluster_n = property(lambda t: CLUSTER if t.side_by_side else 1)

    def suits(self, p: GemmProblem) -> bool:
        return tuning.best_of_all(p).cluster != (1, 1)

    def choices(self, p: GemmProblem) -> Iterator[tuning.Choice]:
        return tuning.cluster_choices()

    def configured(self, p: GemmProblem, choice: tuning.Choice) -> Tiling:
        return super().configured(p, choice)(side_by_side=choice.cluster[1] > 1)

    def plan(self, p: GemmProblem) -> None:
        self.launch_tiles(p, build, self.blocks(p))


clustered = Clustered()

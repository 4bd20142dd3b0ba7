"""Persistent blocks: one for each SM, which goes from tile to tile without draining its ring."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gpulab import Array, cuda, float32, int32, isa, uint32, uint64, unroll
from gpulab.core.tensor import ceil_div
from gpulab.isa import TensorMap
from gpulab.isa.warpgroup_mma import PANEL
from gpulab.kernels.gemm.epilogue import Epilogue, Terms
from gpulab.kernels.gemm.hopper import tuning
from gpulab.kernels.gemm.hopper.epilogue import Finish, Output, finish_for, round_tile, store_panel
from gpulab.kernels.gemm.hopper.k15_warp_specialized import release_stage
from gpulab.kernels.gemm.hopper.mainloop import (
    Ring,
    ceil_div32,
    inside,
    load_stage,
    multiply_stage,
    stage_and_phase,
    warp_index,
)
from gpulab.kernels.gemm.hopper.tiling import BUFFERS, SECTOR, Tiling
from gpulab.kernels.gemm.operation import GemmProblem


@cuda.jit(device=True)
def count_tiles(tile: "Persistent", m: int, n: int) -> Any:
    """How many tiles this block computes."""
    tiles = tile.cluster * ceil_div32(m, tile.height) * ceil_div32(n, tile.width)
    return ceil_div32(tiles - cuda.blockIdx.x, cuda.gridDim.x)


@cuda.jit(device=True)
def numbered_corner(tile: "Persistent", height: int, number: int, m: int, n: int) -> Any:
    """Where tile `number` starts. Tiles go down a band of rows, column by column.

    Tiles that run together then form a square, whose rows of A and columns of B they share in L2.
    """
    down, across = ceil_div32(m, height), ceil_div32(n, tile.width)
    rows = min(ceil_div32(tile.band, height), down)
    top = uint32(number) // uint32(rows * across) * rows
    within, rows = uint32(number - top * across), uint32(min(rows, down - top))
    return int32((top + within % rows) * height), int32(within // rows * tile.width)


@cuda.jit(device=True)
def tile_corner(tile: "Persistent", done: int, m: int, n: int) -> Any:
    """Where this block's tile starts, after `done` others."""
    number = uint32(cuda.blockIdx.x + done * cuda.gridDim.x) // uint32(tile.cluster)
    row, col = numbered_corner(tile, tile.height, number, m, n)
    row += int32(cuda.blockIdx.x % tile.cluster_m * tile.block_m)  # a cluster's are neighbours
    col += int32(cuda.blockIdx.x % tile.cluster_n * tile.block_n)
    row = inside(row, tile.block_m, m, SECTOR if tile.transpose_a else 1)
    return row, inside(col, tile.block_n, n, SECTOR)


@cuda.jit(device=True)
def multiply_next(
    tile: Tiling, ring: Ring, step: int, accumulator: Array, consumer: int, release: Any
) -> None:
    """One iteration of `consume`'s loop."""
    multiply_stage(tile, ring, step, accumulator, consumer, first=False)
    isa.wgmma_wait(1)
    release(tile, ring[3], step - 1)


@cuda.jit(device=True)
def consume_tiles(
    tile: "Persistent", ring: Ring, steps: int, finish: Finish, output: Output, release: Any
) -> None:
    """A consumer's loop over the block's tiles. It stores each while it multiplies the next."""
    shape = tile.consumers, BUFFERS, PANEL, PANEL
    staging = cuda.shared.array(shape, tile.element, alignment=1024)
    accumulator = cuda.local.array(tile.block_n // 2, float32)  # 64 × block_n, over 128
    results = cuda.local.array(tile.block_n // 2, tile.element)  # rounded, and waiting to be stored
    consumer, (d, _, (m, n)) = uint32(warp_index() // 4 - 1), output
    tiles, (top, left) = count_tiles(tile, m, n), tile_corner(tile, 0, m, n)
    corner, stored = (top + consumer * PANEL, left), 0

    for done in range(tiles):
        start, stop = int32(done * steps), int32((done + 1) * steps)
        multiply_stage(tile, ring, start, accumulator, consumer, first=True)
        for panel in unroll(tile.panels_n):  # after each early step, a panel of the previous tile
            if start + 1 + panel < stop:
                multiply_next(tile, ring, start + 1 + panel, accumulator, consumer, release)
            if tile.defer_stores and done > 0:
                buffer = staging[consumer, uint32(stored) % BUFFERS]
                store_panel(tile, buffer, results, panel, d, corner)
                stored += 1
        if done > 0:
            top, left = tile_corner(tile, done, m, n)
            corner = top + consumer * PANEL, left
        for step in range(int32(start + 1 + tile.panels_n), stop):
            multiply_next(tile, ring, step, accumulator, consumer, release)
        isa.wgmma_wait(0)
        release(tile, ring[3], stop - 1)

        round_tile(tile, accumulator, results, finish, output, corner)
        if done == tiles - 1 or not tile.defer_stores:
            for panel in unroll(tile.panels_n):
                buffer = staging[consumer, uint32(stored) % BUFFERS]
                store_panel(tile, buffer, results, panel, d, corner)
                stored += 1
    isa.tma_store_wait(0)  # shared memory must outlive the last store


@cache
def build(tile: "Persistent", epilogue: Epilogue) -> Any:
    stages, element = tile.stages, tile.element
    finish = finish_for(epilogue)

    @cuda.jit(launch_bounds=(tile.threads, 1))
    def persistent_gemm(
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
            isa.mbarrier_init(empty, cuda.threadIdx.x, tile.consumers)
            isa.prefetch_tensor_map(a)
            isa.prefetch_tensor_map(b)
            if not tile.plain_stores:
                isa.prefetch_tensor_map(d)
        cuda.syncthreads()
        if tile.lets_next_start:
            isa.follow_previous_kernel()  # everything above may overlap that kernel's end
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
                        load_stage(tile, ring, stage, (a, b), corner, i * PANEL)
        else:  # the consumers
            isa.setmaxnreg_inc(tile.consumer_registers)
            consume_tiles(tile, ring, steps, finish, (d, terms, (m, n)), release=release_stage)

    return persistent_gemm


@dataclass(frozen=True)
class Persistent(Tiling):
    """Loads, products and stores all overlap, from one tile of a block to its next."""

    name = "persistent"
    may_be_zero = ("sms",)
    block_n: int = 256
    stages: int = 4
    band: int = 2048  # tiles are visited in bands of this many rows
    sms: int = 0  # the most SMs to use; 0 means all
    block_m: int = 128
    defer_stores: bool = True  # until the next tile's first steps
    evict_b_first: bool = False  # from L2, to keep A there for the next wave; not in a multicast
    lets_next_start: bool = True  # the next kernel, on SMs that this one has left
    plain_stores: bool = False  # in place of TMA's, which need a copy of an unaligned D

    height = property(lambda t: t.cluster_m * t.block_m)  # of a whole cluster's tiles
    width = property(lambda t: t.cluster_n * t.block_n)

    def configured(self, p: GemmProblem, choice: tuning.Choice) -> Tiling:
        hints = {"evict_b_first": tuning.b_passes_through(p, self.band)}
        hints["plain_stores"] = tuning.has_unaligned_result(p)
        return super().configured(p, choice)(**hints, lets_next_start=tuning.is_short(p))

    def blocks(self, p: GemmProblem) -> int:
        """The fewest that finish in as few rounds as all the SMs would."""
        tiles = ceil_div(p.m, self.height) * ceil_div(p.n, self.width)
        rounds = ceil_div(tiles, max((self.sms or p.device.sm_count) // self.cluster, 1))
        return int(self.cluster * ceil_div(tiles, rounds))

    def plan(self, p: GemmProblem) -> None:
        self.launch_tiles(p, build, self.blocks(p))


persistent = Persistent()

"""For a product with too few tiles to fill the GPU: small tiles, swapped operands and split K."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from gpulab import Array, cuda, float32, int32, isa, uint32, uint64, unroll
from gpulab.core.hardware import WARP_SIZE
from gpulab.core.tensor import ceil_div
from gpulab.isa.warpgroup_mma import PANEL, WARPGROUP
from gpulab.kernels.gemm import reduction
from gpulab.kernels.gemm.epilogue import Epilogue, Terms, make_finish
from gpulab.kernels.gemm.hopper import tuning
from gpulab.kernels.gemm.hopper.k15_warp_specialized import consume, release_stage
from gpulab.kernels.gemm.hopper.k17_clustered import (
    CLUSTER,
    release_to_both,
    share_stage,
    wait_for_last_releases,
)
from gpulab.kernels.gemm.hopper.mainloop import ceil_div32, inside, load_stage, stage_and_phase
from gpulab.kernels.gemm.hopper.tiling import SECTOR, Tiling
from gpulab.kernels.gemm.hopper.unaligned import ROWS_AT_ONCE, copy_stages
from gpulab.kernels.gemm.operation import GemmProblem
from gpulab.kernels.gemm.sizes import Pair, require_multiple


@cuda.jit(device=True)
def finish_columns(tile: "Skinny", values: Array, corner: Pair, finish: Any, terms: Terms) -> None:
    """Apply the epilogue to a thread's four elements of 8 columns, the first being at `corner`."""
    rows, cols = terms[0].shape  # past the edge any element of C and bias will do
    for i in unroll(4):
        y, x = uint32(corner[0] + 8 * (i // 2)), uint32(corner[1] + i % 2)
        row, col = (x, y) if tile.swap else (y, x)
        values[i] = finish(values[i], min(row, uint32(rows - 1)), min(col, uint32(cols - 1)), terms)


@cuda.jit(device=True)
def store_columns(tile: "Skinny", values: Array, corner: Pair, out: Array) -> None:
    for i in unroll(4):
        y, x = uint64(corner[0] + 8 * (i // 2)), uint64(corner[1] + i % 2)
        row, col = (x, y) if tile.swap else (y, x)
        if row < uint64(out.shape[0]) and col < uint64(out.shape[1]):
            out[row, col] = values[i]


@cuda.jit(device=True)
def store_directly(
    tile: "Skinny", accumulator: Array, corner: Pair, out: Array, finish: Any, terms: Terms
) -> None:
    """There is little to store, so each thread stores its own elements, whatever `out`'s layout."""
    warp, lane = cuda.threadIdx.x // WARP_SIZE, cuda.threadIdx.x % WARP_SIZE
    top, left = corner[0] + 16 * warp + lane // 4, corner[1] + 2 * (lane % 4)
    for x in unroll(0, tile.block_n, 8):  # all at once, so that the loads of bias overlap
        finish_columns(tile, accumulator[x // 2 :], (top, left + x), finish, terms)
    for x in unroll(0, tile.block_n, 8):
        store_columns(tile, accumulator[x // 2 :], (top, left + x), out)


@cache
def build(tile: "Skinny", epilogue: Epilogue) -> Any:
    finish = make_finish(epilogue, approximate=True)
    load, release = (share_stage, release_to_both) if tile.paired else (load_stage, release_stage)

    @cuda.jit(launch_bounds=(tile.threads, 1), cluster=CLUSTER if tile.paired else None)
    def skinny_gemm(a: Any, b: Any, outs: Array, terms: Terms, k: int) -> None:
        tiles_a = cuda.shared.array((tile.stages, tile.rows_a, PANEL), tile.element, alignment=1024)
        tiles_b = cuda.shared.array((tile.stages, tile.rows_b, PANEL), tile.element, alignment=1024)
        full = cuda.shared.array(tile.stages, uint64)
        empty = cuda.shared.array(tile.stages, uint64)
        accumulator = cuda.local.array(tile.block_n // 2, float32)  # 64 × block_n, over 128
        ring = tiles_a, tiles_b, full, empty
        rows = outs.shape[2 if tile.swap else 1]
        top = inside(cuda.blockIdx.x * tile.block_m, tile.block_m, rows, SECTOR)
        corner = top, cuda.blockIdx.y * tile.block_n
        split, splits = uint32(cuda.blockIdx.z), uint32(cuda.gridDim.z)
        share, extra = uint32(ceil_div32(k, PANEL)) // splits, uint32(ceil_div32(k, PANEL)) % splits
        first, steps = int32(split * share + min(split, extra)), int32(share + (split < extra))

        if cuda.threadIdx.x < tile.stages:
            isa.mbarrier_init(full, cuda.threadIdx.x, tile.producers)
            isa.mbarrier_init(empty, cuda.threadIdx.x, tile.cluster * tile.consumers)
            if not tile.copy_width:
                isa.prefetch_tensor_map(a)
                isa.prefetch_tensor_map(b)
        if tile.paired:
            isa.cluster_sync()
        else:
            cuda.syncthreads()
        isa.follow_previous_kernel()

        warpgroup = uint32(cuda.threadIdx.x // WARPGROUP)
        if warpgroup < tile.consumers:
            consume(tile, ring, accumulator, warpgroup, (0, steps), release=release)
            store_directly(tile, accumulator, corner, outs[split], finish, terms)
        elif tile.copy_width:  # a and b are then arrays, and not tensor maps
            copy_stages(tile, ring, (a, b), corner, first, steps)
        elif cuda.threadIdx.x % WARPGROUP == 0:  # the producer
            for step in range(steps):
                stage, phase = stage_and_phase(tile, step)
                isa.mbarrier_wait(empty, stage, phase - 1)
                load(tile, ring, stage, (a, b), corner, (first + step) * PANEL)
            if tile.paired:
                wait_for_last_releases(tile, empty, steps)

    return skinny_gemm


@dataclass(frozen=True)
class Skinny(Tiling):
    """A tile has at least 64 rows but as few as 8 columns, so `swap` computes Dᵀ = Bᵀ Aᵀ."""

    name, may_be_zero = "skinny", ("copy_width",)
    widths, staging_bytes = range(8, 257, 8), 0
    block_m: int = 64
    block_n: int = 16
    stages: int = 8
    splits: int = 1
    swap: bool = True
    paired: bool = False  # in clusters that share the short side's operand
    copy_width: int = 0  # elements in a `cp.async`, for rows that TMA cannot read; 0 uses TMA

    cluster_m = property(lambda t: CLUSTER if t.paired else 1)
    producers = property(lambda t: ROWS_AT_ONCE * PANEL // t.copy_width if t.copy_width else 1)
    threads = property(lambda t: t.consumers * WARPGROUP + max(t.producers, WARP_SIZE))
    lag = property(lambda t: t.stages - 2)  # consumers free a stage only once they have the next

    def check(self) -> None:
        super().check()
        if self.paired:
            require_multiple(self, "block_n", 8 * CLUSTER, "each block loads half, in eights")
        if self.copy_width not in (0, 2, 4):
            raise ValueError(f"copy_width must be 0, 2 or 4 elements, not {self.copy_width}")
        if self.copy_width and (self.paired or self.realign):
            raise ValueError("paired and realign are for TMA, so they need a copy_width of 0")

    def suits(self, p: GemmProblem) -> bool:
        return not tuning.best_of_all(p).staged

    def choices(self, p: GemmProblem) -> Iterator[tuning.Choice]:
        return tuning.skinny_choices(p)

    def configured(self, p: GemmProblem, choice: tuning.Choice) -> "Skinny":
        block_m, block_n, splits, swap, *_ = choice
        a, b = (p.b.T, p.a.T) if swap else (p.a, p.b)
        tile = self.sized(a, b, block_m=block_m, block_n=block_n, splits=splits, swap=swap)
        tile = tile(paired=choice.cluster != (1, 1), realign=choice.realign)
        if choice.copy_width:  # narrow copies pass through L1, which has what the stages leave
            return tile(copy_width=choice.copy_width, stages=4)
        blocks = ceil_div(a.shape[0], block_m) * ceil_div(b.shape[1], block_n) * splits
        if blocks > p.device.sm_count:  # let two share an SM, so that neither waits for the other
            return tile(stages=min(tile.stages, max((tile.max_stages - 1) // 2, 3)))
        return tile

    def plan(self, p: GemmProblem) -> None:
        a, b = (p.b.T, p.a.T) if self.swap else (p.a, p.b)
        tile = self(splits=1)  # it reads the splits from the grid
        operands: list[Any]
        if self.copy_width:
            needs = {"multiple": (1, self.copy_width), "align": self.copy_width * a.itemsize}
            tile = tile(element=a.dtype.type, transpose_a=False, transpose_b=False)
            operands = [p.packed(x, **needs) for x in (a, b.T)]
        else:
            tile, operands = tile.for_operands(p, a, b)
        splits = min(self.splits, ceil_div(p.k, PANEL))  # each must get a step
        down = ceil_div(a.shape[0], self.cluster * self.block_m) * self.cluster
        grid = down, ceil_div(b.shape[1], self.block_n), splits
        if splits == 1:
            outs, epilogue, terms = p.d[None], p.epilogue, p.terms()
        else:  # the epilogue must wait for the whole sum
            outs, epilogue = reduction.workspace(p, splits), Epilogue()
            terms = p.d, p.d[0], float32(1), float32(0)
        p.launch(build(tile, epilogue), grid, self.threads, *operands, outs, terms, p.k)
        if splits > 1:
            reduction.launch(p, outs)


skinny = Skinny()

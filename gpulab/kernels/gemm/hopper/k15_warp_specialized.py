"""Warp specialisation: a producer only loads, consumers only multiply, each at its own pace."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gpulab import Array, cuda, float32, int32, isa, uint32, uint64
from gpulab.core.tensor import ceil_div
from gpulab.isa import TensorMap
from gpulab.isa.warpgroup_mma import PANEL, WARPGROUP
from gpulab.kernels.gemm.epilogue import Epilogue, Terms
from gpulab.kernels.gemm.hopper.epilogue import finish_for, store_tile
from gpulab.kernels.gemm.hopper.mainloop import (
    Ring,
    ceil_div32,
    load_stage,
    multiply_stage,
    stage_and_phase,
)
from gpulab.kernels.gemm.hopper.tiling import Tiling
from gpulab.kernels.gemm.operation import GemmProblem
from gpulab.kernels.gemm.sizes import Pair


@cuda.jit(device=True)
def release_stage(tile: Tiling, empty: Array, step: int) -> None:
    """Tell the producer that this warpgroup has finished with a step's stage."""
    stage, _ = stage_and_phase(tile, step)
    if cuda.threadIdx.x % WARPGROUP == 0:
        isa.mbarrier_arrive(empty, stage)


@cuda.jit(device=True)
def consume(
    tile: Tiling, ring: Ring, accumulator: Array, consumer: int, span: Pair, release: Any
) -> None:
    """A consumer's mainloop: multiply the block's steps from `span[0]` up to `span[1]`."""
    start, stop, empty = int32(span[0]), int32(span[1]), ring[3]
    multiply_stage(tile, ring, start, accumulator, consumer, first=True)
    for step in range(int32(start + 1), stop):
        multiply_stage(tile, ring, step, accumulator, consumer, first=False)
        # Wait for the step before, not for this one, so that the tensor cores never run dry.
        isa.wgmma_wait(1)
        release(tile, empty, step - 1)
    isa.wgmma_wait(0)
    release(tile, empty, stop - 1)


@cache
def build(tile: "WarpSpecialized", epilogue: Epilogue) -> Any:
    stages, element = tile.stages, tile.element
    finish = finish_for(epilogue)

    @cuda.jit(launch_bounds=(tile.threads, 1))
    def warp_specialized_gemm(
        a: TensorMap, b: TensorMap, d: TensorMap, terms: Terms, m: int, n: int, k: int
    ) -> None:
        tiles_a = cuda.shared.array((stages, tile.rows_a, PANEL), element, alignment=1024)
        tiles_b = cuda.shared.array((stages, tile.rows_b, PANEL), element, alignment=1024)
        full = cuda.shared.array(stages, uint64)
        empty = cuda.shared.array(stages, uint64)
        accumulator = cuda.local.array(tile.block_n // 2, float32)  # 64 × block_n, over 128
        ring = tiles_a, tiles_b, full, empty
        corner = cuda.blockIdx.x * tile.block_m, cuda.blockIdx.y * tile.block_n
        steps = ceil_div32(k, PANEL)

        if cuda.threadIdx.x < stages:
            isa.mbarrier_init(full, cuda.threadIdx.x, 1)
            isa.mbarrier_init(empty, cuda.threadIdx.x, tile.consumers)
        cuda.syncthreads()

        if cuda.threadIdx.x < WARPGROUP:  # the producer
            isa.setmaxnreg_dec(tile.producer_registers)
            if cuda.threadIdx.x == 0:
                for step in range(steps):
                    stage, phase = stage_and_phase(tile, step)
                    isa.mbarrier_wait(empty, stage, phase - 1)
                    load_stage(tile, ring, stage, (a, b), corner, step * PANEL)
        else:  # the consumers
            isa.setmaxnreg_inc(tile.consumer_registers)
            consumer = uint32(cuda.threadIdx.x // WARPGROUP - 1)
            consume(tile, ring, accumulator, consumer, (0, steps), release=release_stage)
            store_tile(tile, accumulator, consumer, finish, (d, terms, (m, n)), corner)
            isa.tma_store_wait(0)  # shared memory must outlive the last store

    return warp_specialized_gemm


@dataclass(frozen=True)
class WarpSpecialized(Tiling):
    """A producer warpgroup feeds two consumers through `full` and `empty` barriers."""

    name = "warp_specialized"
    block_n: int = 256
    stages: int = 4
    block_m: int = 128

    def plan(self, p: GemmProblem) -> None:
        self.launch_tiles(p, build, (ceil_div(p.m, self.block_m), ceil_div(p.n, self.block_n)))


warp_specialized = WarpSpecialized()

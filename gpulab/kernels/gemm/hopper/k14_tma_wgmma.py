"""Hopper's two engines: TMA does the loading and `wgmma` the multiplying."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gpulab import cuda, float32, isa, uint64
from gpulab.core.tensor import ceil_div
from gpulab.isa import TensorMap
from gpulab.isa.warpgroup_mma import PANEL, WARPGROUP
from gpulab.kernels.gemm.epilogue import Epilogue, Terms
from gpulab.kernels.gemm.hopper.epilogue import finish_for, store_tile
from gpulab.kernels.gemm.hopper.mainloop import ceil_div32, load_stage, multiply_stage
from gpulab.kernels.gemm.hopper.tiling import Tiling
from gpulab.kernels.gemm.operation import GemmProblem


@cache
def build(tile: "TmaWgmma", epilogue: Epilogue) -> Any:
    stages, element = tile.stages, tile.element
    finish = finish_for(epilogue)

    @cuda.jit(launch_bounds=(tile.threads, 1))
    def tma_wgmma_gemm(
        a: TensorMap, b: TensorMap, d: TensorMap, terms: Terms, m: int, n: int, k: int
    ) -> None:
        tiles_a = cuda.shared.array((stages, tile.rows_a, PANEL), element, alignment=1024)
        tiles_b = cuda.shared.array((stages, tile.rows_b, PANEL), element, alignment=1024)
        full = cuda.shared.array(stages, uint64)
        accumulator = cuda.local.array(tile.block_n // 2, float32)  # 64 × block_n, over 128
        ring = tiles_a, tiles_b, full
        corner = cuda.blockIdx.x * tile.block_m, cuda.blockIdx.y * tile.block_n
        consumer = cuda.threadIdx.x // WARPGROUP
        steps = ceil_div32(k, PANEL)

        # Prologue: start filling every stage.
        if cuda.threadIdx.x == 0:
            for stage in range(min(stages, steps)):
                isa.mbarrier_init(full, stage, 1)
                load_stage(tile, ring, stage, (a, b), corner, stage * PANEL)
        cuda.syncthreads()

        for step in range(steps):
            multiply_stage(tile, ring, step, accumulator, consumer, first=step == 0)
            isa.wgmma_wait(0)
            cuda.syncthreads()  # both warpgroups have finished with the stage, so refill it
            ahead = step + stages
            if cuda.threadIdx.x == 0 and ahead < steps:
                load_stage(tile, ring, step % stages, (a, b), corner, ahead * PANEL)

        store_tile(tile, accumulator, consumer, finish, (d, terms, (m, n)), corner)
        isa.tma_store_wait(0)  # shared memory must outlive the last store

    return tma_wgmma_gemm


@dataclass(frozen=True)
class TmaWgmma(Tiling):
    """One thread starts each stage's loads, and two warpgroups multiply from shared memory."""

    name = "tma_wgmma"
    block_n: int = 256
    stages: int = 4
    block_m: int = 128

    threads = property(lambda t: t.consumers * WARPGROUP)

    def plan(self, p: GemmProblem) -> None:
        self.launch_tiles(p, build, (ceil_div(p.m, self.block_m), ceil_div(p.n, self.block_n)))


tma_wgmma = TmaWgmma()

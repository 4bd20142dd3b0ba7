"""For a few rows or columns of D: a block's threads line up along K, with no shared tiles."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gpulab import Array, cuda, float32, unroll
from gpulab.core.hardware import Architecture
from gpulab.core.tensor import ceil_div
from gpulab.isa import copy_vector
from gpulab.kernels.gemm.epilogue import Epilogue, Terms, make_finish
from gpulab.kernels.gemm.fp32 import layouts
from gpulab.kernels.gemm.fp32.vectors import clear
from gpulab.kernels.gemm.operation import GemmProblem, GemmRung


@cache
def build(tile: "Matvec", epilogue: Epilogue, width: int) -> Any:
    finish = make_finish(epilogue)

    @cuda.jit(launch_bounds=tile.threads)
    def matvec_gemm(a: Array, bt: Array, out: Array, terms: Terms) -> None:  # bt is (N, K)
        shared = cuda.shared.array((tile.block_m * tile.block_n, tile.threads + 1), float32)
        fragment_a = cuda.local.array((tile.block_m, width), float32)
        fragment_b = cuda.local.array((tile.block_n, width), float32)
        accumulator = cuda.local.array((tile.block_m, tile.block_n), float32)
        thread, (rows, cols) = cuda.threadIdx.x, out.shape
        down = (rows + tile.block_m - 1) // tile.block_m
        top, left = cuda.blockIdx.x % down * tile.block_m, cuda.blockIdx.x // down * tile.block_n
        clear(accumulator)

        # Every thread has the whole tile, over its own share of K.
        for k in range(thread * width, a.shape[1], tile.threads * width):
            for j in unroll(tile.block_n):
                copy_vector(fragment_b, (j, 0), bt, (min(left + j, cols - 1), k), width)
            for i in unroll(tile.block_m):
                copy_vector(fragment_a, (i, 0), a, (min(top + i, rows - 1), k), width)
            for i in unroll(tile.block_m):
                for j in unroll(tile.block_n):
                    for e in range(width):
                        accumulator[i, j] += fragment_a[i, e] * fragment_b[j, e]

        # Then one thread for each element adds up the shares.
        for i in unroll(tile.block_m):
            for j in unroll(tile.block_n):
                shared[i * tile.block_n + j, thread] = accumulator[i, j]
        cuda.syncthreads()
        row, col = top + thread // tile.block_n, left + thread % tile.block_n
        if thread < len(shared) and row < rows and col < cols:
            value = float32(0)
            for other in range(tile.threads):
                value += shared[thread, other]
            out[row, col] = finish(value, row, col, terms)

    return matvec_gemm


@dataclass(frozen=True)
class Matvec(GemmRung):
    """A matrix times a vector, or a few: the large operand goes straight into registers, once."""

    name, fuses_epilogue = "matvec", True
    block_m: int = 1
    block_n: int = 4
    threads: int = 128

    def check(self) -> None:
        elements = self.block_m * self.block_n
        if elements > self.threads:
            raise ValueError(f"matvec: a tile of {elements} elements needs that many threads")
        if 4 * elements * (self.threads + 1) > Architecture.static_shared_per_block:
            raise ValueError(f"{self} cannot fit: its accumulators pass through shared memory")

    def suits(self, p: GemmProblem) -> bool:
        """Both operands must have K along their rows already, or packing would cost too much."""
        along_k = p.a.is_contiguous() and p.b.T.is_contiguous()
        enough_blocks = max(p.m, p.n) >= 8 * p.device.sm_count or p.k <= 8192
        return along_k and min(p.m, p.n) <= 8 and p.k >= 256 and enough_blocks

    def tuned(self, p: GemmProblem) -> "Matvec":
        short = min(8, 1 << (min(p.m, p.n) - 1).bit_length())
        long, threads = (4, 128) if short == 1 else (8, 64)
        block_m, block_n = (short, long) if p.m <= p.n else (long, short)
        return self(block_m=block_m, block_n=block_n, threads=threads)

    def plan(self, p: GemmProblem) -> None:
        a, bt = p.packed(p.a), p.packed(p.b.T)
        blocks = ceil_div(p.m, self.block_m) * ceil_div(p.n, self.block_n)
        kernel = build(self, p.epilogue, layouts.load_width(a, bt))
        p.launch(kernel, blocks, self.threads, a, bt, p.d, p.terms())


matvec = Matvec()

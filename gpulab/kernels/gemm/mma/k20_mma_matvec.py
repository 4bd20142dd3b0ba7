"""`matvec` on the tensor cores, for 16-bit rows that may start anywhere.

The long operand is called the weights, and the short one the tokens. Both have K along their rows.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from gpulab import Array, cuda, float16, float32, uint32, uint64, unroll
from gpulab.core.hardware import WARP_SIZE, Architecture
from gpulab.core.tensor import Tensor, ceil_div
from gpulab.isa import copy_vector, follow_previous_kernel, mma_m16n8k8, store_pair, store_vector
from gpulab.isa.matrix import PATCH
from gpulab.kernels.gemm.epilogue import Epilogue, Terms, make_finish
from gpulab.kernels.gemm.mma.tiling import MMA_M, MMA_N, VECTOR, clear
from gpulab.kernels.gemm.operation import GemmProblem, HalfGemmRung
from gpulab.kernels.gemm.sizes import VECTOR_BYTES, require_multiple

STEP = 4 * VECTOR  # along K: four lanes share each row of a patch


@cuda.jit(device=True)
def load_whole(fragment: Array, matrix: Array, row: int, col: int, remaining: int) -> None:
    """The vector at `matrix[row, col]`, or zeros if no elements are `remaining`."""
    store_vector(fragment.view(uint32), 0, (0, 0, 0, 0))
    if remaining > 0:
        copy_vector(fragment, 0, matrix, (uint64(row), uint64(col)), VECTOR)


@cuda.jit(device=True)
def load_pair(fragment: Array, matrix: Array, row: int, col: int, remaining: int) -> None:
    first = float32(matrix[uint64(row), uint64(col)]) if remaining > 0 else float32(0)
    second = float32(matrix[uint64(row), uint64(col + 1)]) if remaining > 1 else float32(0)
    store_pair(fragment, 0, first, second)


@cuda.jit(device=True)
def load_step(tile: "MmaMatvec", load: Any, loaded: Array, block: Any, k: int, stop: int) -> None:
    """`load` from each of this lane's rows of weights, and then from each of its tokens."""
    weights, copies, tokens, top, left = block
    group, length = cuda.threadIdx.x % WARP_SIZE // 4, weights.shape[1]
    for i in unroll(2 * tile.mmas_m):
        row = top + VECTOR * (PATCH * i + group)
        load(loaded[i], weights, row if row < len(weights) else top, k, stop - k)
    for j in unroll(tile.mmas_n):
        token = min(left + PATCH * j + group, tokens - 1)
        # In this copy, the token starts as far into a vector as the block's rows do.
        copy = uint32((top - token) * length) % VECTOR * len(copies) // VECTOR
        load(loaded[2 * tile.mmas_m + j], copies, copy, token * length + k, stop - k)


@cuda.jit(device=True)
def multiply_pair(tile: "MmaMatvec", accumulator: Array, loaded: Array, e: int) -> None:
    """An MMA takes a pair from each lane. Any will do, if both operands give the same one."""
    fragment = cuda.local.array(4, tile.element)
    for i in unroll(tile.mmas_m):
        copy_vector(fragment, 0, loaded, (2 * i, e), 2)
        copy_vector(fragment, 2, loaded, (2 * i + 1, e), 2)
        for j in unroll(tile.mmas_n):
            mma_m16n8k8(accumulator[i, j], fragment, loaded[2 * tile.mmas_m + j, e:])


@cache
def build(tile: "MmaMatvec", epilogue: Epilogue) -> Any:
    finish = make_finish(epilogue, approximate=True)
    patches, held = (tile.block_m + tile.block_n) // PATCH, tile.mmas_m * tile.mmas_n * 4

    @cuda.jit(launch_bounds=tile.threads)
    def mma_matvec_gemm(weights: Array, copies: Array, out: Array, terms: Terms) -> None:
        shared = cuda.shared.array((tile.warps, held, WARP_SIZE), float32)
        loaded = cuda.local.array((tile.steps, patches, VECTOR), tile.element)
        accumulator = cuda.local.array((tile.mmas_m, tile.mmas_n, 4), float32)
        warp, lane = cuda.threadIdx.x // WARP_SIZE, cuda.threadIdx.x % WARP_SIZE
        # The block takes every eighth row, so its rows all have whole vectors from start to stop.
        top = cuda.blockIdx.x // VECTOR * VECTOR * tile.block_m + cuda.blockIdx.x % VECTOR
        left, (rows, length) = cuda.blockIdx.y * tile.block_n, weights.shape
        start = min(-top * length % VECTOR, length)
        stop = length - (length - start) % VECTOR
        block = weights, copies, out.shape[0 if tile.swap else 1], top, left
        clear(tile, accumulator)
        follow_previous_kernel()
        if top >= rows:
            return

        # Every warp has the whole tile, over its own share of K.
        for first in range(start + warp * tile.depth, stop, tile.warps * tile.depth):
            for step in unroll(tile.steps):
                k = first + step * STEP + lane % 4 * VECTOR
                load_step(tile, load_whole, loaded[step], block, k, stop)
            for step in unroll(tile.steps):
                for e in unroll(0, VECTOR, 2):
                    multiply_pair(tile, accumulator, loaded[step], e)
        if warp >= tile.warps - 2:  # the few elements at either end of the rows
            first, end = (0, start) if warp % 2 else (stop, length)
            load_step(tile, load_pair, loaded[0], block, first + lane % 4 * 2, end)
            multiply_pair(tile, accumulator, loaded[0], 0)

        # Then each thread adds up the warps' shares of a few elements.
        for n in unroll(held):
            shared[warp, n, lane] = accumulator[n // 4 // tile.mmas_n, n // 4 % tile.mmas_n, n % 4]
        cuda.syncthreads()
        for n in range(warp, held, tile.warps):
            value = float32(0)
            for other in range(tile.warps):
                value += shared[other, n, lane]
            y = top + VECTOR * (n // 4 // tile.mmas_n * MMA_M + n // 2 % 2 * PATCH + lane // 4)
            x = left + n // 4 % tile.mmas_n * MMA_N + lane % 4 * 2 + n % 2
            row, col = (x, y) if tile.swap else (y, x)
            if row < out.shape[0] and col < out.shape[1]:
                out[row, col] = finish(value, row, col, terms)

    return mma_matvec_gemm


def shifted_copies(p: GemmProblem, tokens: Tensor) -> Tensor:
    """Flat copies of a contiguous matrix, each of which starts further into a vector."""
    shift = math.gcd(tokens.shape[1], VECTOR)
    repeated = replace(tokens, shape=(VECTOR // shift, tokens.size), strides=(0, tokens.itemsize))
    pitch = tokens.size + (shift - tokens.size) % VECTOR
    return p.packed(repeated, multiple=(1, pitch), align=VECTOR_BYTES)


@dataclass(frozen=True)
class MmaMatvec(HalfGemmRung):
    """As in `skinny`, the weights supply a tile's rows, and `swap` says that they are B."""

    name = "mma_matvec"
    block_m: int = 16
    block_n: int = 8
    warps: int = 8
    steps: int = 2  # whose loads are in flight together
    swap: bool = True
    element: Any = field(default=float16, repr=False)  # the launch sets it

    mmas_m = property(lambda t: t.block_m // MMA_M)
    mmas_n = property(lambda t: t.block_n // MMA_N)
    depth = property(lambda t: t.steps * STEP)
    threads = property(lambda t: t.warps * WARP_SIZE)

    def check(self) -> None:
        require_multiple(self, "block_m", MMA_M, "an MMA has that many rows")
        require_multiple(self, "block_n", MMA_N, "an MMA has that many columns")
        if self.warps < 2:
            raise ValueError("mma_matvec: warps must be at least 2, one for each end of the rows")
        if 4 * self.warps * self.block_m * self.block_n > Architecture.static_shared_per_block:
            raise ValueError(f"{self} cannot fit: its accumulators pass through shared memory")

    def suits(self, p: GemmProblem) -> bool:
        """On Hopper, `skinny` takes over at fewer tokens the wider the copies that it can make."""
        (short, long), weights = sorted((p.m, p.n)), p.b.T if p.m <= p.n else p.a
        in_place = weights.is_contiguous() and weights.alignment >= VECTOR_BYTES
        enough_blocks = max(short, 16) * p.k <= 256 * long
        most = 48
        if p.device.architecture.supports("sm_90a"):
            most = {1: most, 2: 16, 4: 8}.get(math.gcd(p.k, VECTOR), 0)
        return in_place and enough_blocks and short <= most and p.k >= 256

    def tuned(self, p: GemmProblem) -> "MmaMatvec":
        """The fewer blocks an SM has, the more warps each needs to keep enough loads in flight."""
        short, long = sorted((p.m, p.n))
        block_m, block_n = 32 if long >= 2048 else 16, min(ceil_div(short, MMA_N) * MMA_N, 48)
        for_each_sm = long / block_m / p.device.sm_count
        warps = 4 if for_each_sm > 3 else 16 if for_each_sm <= 1 and block_n <= 16 else 8
        return self(block_m=block_m, block_n=block_n, warps=warps, swap=p.m <= p.n)

    def plan(self, p: GemmProblem) -> None:
        weights, tokens = (p.b.T, p.a) if self.swap else (p.a, p.b.T)
        weights, copies = p.packed(weights, align=VECTOR_BYTES), shifted_copies(p, p.packed(tokens))
        down = ceil_div(weights.shape[0], VECTOR * self.block_m) * VECTOR
        grid = down, ceil_div(tokens.shape[0], self.block_n)
        kernel = build(self(element=weights.dtype.type), p.epilogue)
        p.launch(kernel, grid, self.threads, weights, copies, p.d, p.terms())


mma_matvec = MmaMatvec()

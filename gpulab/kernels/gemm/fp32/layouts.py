"""The loads and stores of `vectors.py` for operands as they come, with no packing beforehand."""

from typing import NamedTuple

from gpulab import Array, cuda, unroll
from gpulab.core.tensor import Tensor
from gpulab.isa import copy_vector
from gpulab.kernels.gemm.fp32.tiling import VECTOR, Tiling
from gpulab.kernels.gemm.fp32.vectors import vector_position
from gpulab.kernels.gemm.operation import GemmProblem
from gpulab.kernels.gemm.sizes import VECTOR_BYTES, Pair
from gpulab.runtime.packing import runs_down_columns

MANY = 1024  # rows or columns of D, enough to repay one pass over the other operand


class Layout(NamedTuple):
    """What a kernel is compiled for besides its tile sizes."""

    b_transposed: bool = False  # B is column-major, so the kernel is given its (N, K) transpose
    ragged: bool = False  # the last tile runs past the end of K
    width: int = VECTOR  # the floats in a load: 1 if rows do not start on 16-byte boundaries


def is_small(p: GemmProblem) -> bool:
    """Whether the launch of a packing kernel would cost more than the mainloop gains from it."""
    return p.m * p.n * p.k < 2e9 and p.m * p.n < 1.5e7


def reads_transposed(p: GemmProblem) -> bool:
    """Transposing B's tiles slows the mainloop a little, so many rows repay packing it once."""
    return runs_down_columns(p.b) and (p.m < MANY or is_small(p))


def operands(p: GemmProblem, block_k: int) -> tuple[Layout, Tensor, Tensor]:
    """A, and B or its transpose, both row-major, and their layout."""
    transposed = reads_transposed(p)
    if min(p.m, p.n) >= MANY and not is_small(p):
        a = p.packed(p.a, multiple=(1, VECTOR), align=VECTOR_BYTES)
        b = p.packed(p.b, multiple=VECTOR, align=VECTOR_BYTES)
    else:
        a, b = p.packed(p.a), p.packed(p.b.T if transposed else p.b)
    return Layout(transposed, a.shape[1] % block_k != 0, load_width(a, b)), a, b


def load_width(*matrices: Tensor) -> int:
    aligned = all(x.alignment % VECTOR_BYTES == x.shape[1] % VECTOR == 0 for x in matrices)
    return VECTOR if aligned else 1


@cuda.jit(device=True)
def load_global_to_registers(
    tile: Tiling, loaded_a: Array, loaded_b: Array, a: Array, b: Array, corner: Pair, k: int
) -> None:
    load_along_k(tile, loaded_a, a, corner[0], tile.block_m, k)
    if tile.layout.b_transposed:
        load_along_k(tile, loaded_b, b, corner[1], tile.block_n, k)
        return
    for n in range(len(loaded_b)):
        y, x = vector_position(tile, n, tile.block_n)
        if y < tile.block_k:
            for i in unroll(0, VECTOR, tile.layout.width):
                col = min(corner[1] + x + i, b.shape[1] - tile.layout.width)
                load_or_zero(tile, loaded_b[n], i, b, (k + y, col), k + y < b.shape[0])


@cuda.jit(device=True)
def load_along_k(tile: Tiling, loaded: Array, matrix: Array, top: int, rows: int, k: int) -> None:
    for n in range(len(loaded)):
        y, x = vector_position(tile, n, tile.block_k)
        if y < rows:
            for i in unroll(0, VECTOR, tile.layout.width):
                row, col = min(top + y, matrix.shape[0] - 1), k + x + i
                load_or_zero(tile, loaded[n], i, matrix, (row, col), col < matrix.shape[1])


@cuda.jit(device=True)
def load_or_zero(
    tile: Tiling, vector: Array, i: int, matrix: Array, index: Pair, within_k: bool
) -> None:
    if not tile.layout.ragged or within_k:
        copy_vector(vector, i, matrix, index, tile.layout.width)
    else:
        for j in unroll(tile.layout.width):
            vector[i + j] = 0


@cuda.jit(device=True)
def store_registers_to_shared(
    tile: Tiling, tile_a: Array, tile_b: Array, loaded_a: Array, loaded_b: Array
) -> None:
    store_transposed(tile, tile_a, loaded_a, tile.block_m)
    if tile.layout.b_transposed:
        store_transposed(tile, tile_b, loaded_b, tile.block_n)
        return
    for n in range(len(loaded_b)):
        y, x = vector_position(tile, n, tile.block_n)
        if y < tile.block_k:
            copy_vector(tile_b, (y, x), loaded_b, (n, 0), VECTOR)


@cuda.jit(device=True)
def store_transposed(tile: Tiling, shared: Array, loaded: Array, rows: int) -> None:
    for n in range(len(loaded)):
        y, x = vector_position(tile, n, tile.block_k)
        if y < rows:
            for i in range(VECTOR):
                shared[x + i, y] = loaded[n, i]

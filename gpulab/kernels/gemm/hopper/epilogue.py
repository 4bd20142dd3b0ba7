"""The Hopper kernels' epilogue: to shared memory with `stmatrix`, and on to D with TMA."""

from typing import Any, NamedTuple

from gpulab import Array, cuda, float32, int32, isa, uint32, uint64, unroll
from gpulab.isa.warpgroup_mma import PANEL, WARPGROUP
from gpulab.kernels.gemm.epilogue import Epilogue, Terms, make_activate, make_finish
from gpulab.kernels.gemm.hopper.tiling import BUFFERS, VECTOR, Tiling
from gpulab.kernels.gemm.sizes import Pair

Output = tuple[Any, Terms, Pair]  # D or its tensor map, the epilogue's terms, and D's shape
FRAGMENT = 16  # one stmatrix stores 16 × 16 elements


class Finish(NamedTuple):
    """`finish` in parts, so that a warp can load the bias once and not for every element."""

    add_terms: Any  # alpha, and beta times C
    adds_c: bool
    adds_bias: bool
    activate: Any


def finish_for(epilogue: Epilogue) -> Finish:
    add_terms = make_finish(Epilogue(adds_c=epilogue.adds_c))
    activate = make_activate(epilogue.activation, approximate=True)
    return Finish(add_terms, epilogue.adds_c, epilogue.adds_bias, activate)


@cuda.jit(device=True)
def load_bias(tile: Tiling, values: Array, terms: Terms, left: int) -> None:
    """A warp loads the tile's bias once, each lane taking every 32nd column from `left` on."""
    bias, lane = terms[1], uint32(cuda.threadIdx.x) % 32
    for n in unroll((tile.block_n + 31) // 32):
        values[n] = bias[min(uint32(left + 32 * n + lane), uint32(len(bias) - 1))]


@cuda.jit(device=True)
def finish_fragment(fragment: Array, finish: Any, output: Output, corner: Pair) -> None:
    """Apply alpha and C to this thread's eight elements of the 16 columns from `corner` on."""
    _, terms, shape = output
    warp, lane = uint32(cuda.threadIdx.x) % WARPGROUP // 32, uint32(cuda.threadIdx.x) % 32
    for i in unroll(8):
        row = corner[0] + FRAGMENT * warp + lane // 4 + 8 * (i // 2 % 2)
        col = corner[1] + 2 * (lane % 4) + 8 * (i // 4) + i % 2
        # Past D's edge any element of C will do, since TMA will drop the result.
        y, x = min(uint32(row), uint32(shape[0] - 1)), min(uint32(col), uint32(shape[1] - 1))
        fragment[i] = finish(fragment[i], y, x, terms)


@cuda.jit(device=True)
def add_bias(fragment: Array, bias: Array, col: int) -> None:
    """Shuffles fetch the four values that this thread needs of the 16 from column `col` on."""
    for j in unroll(4):
        lane = col % 32 + 2 * (uint32(cuda.threadIdx.x) % 4) + 8 * (j // 2) + j % 2
        value = cuda.shfl_sync(0xFFFFFFFF, float32(bias[col // 32]), lane)
        for i in unroll(2):  # the thread has two rows
            fragment[4 * (j // 2) + 2 * i + j % 2] += value


@cuda.jit(device=True)
def round_fragment(fragment: Array, results: Array, activate: Any) -> None:
    for i in unroll(0, 8, 2):
        isa.store_pair(results, i, activate(fragment[i]), activate(fragment[i + 1]))


@cuda.jit(device=True)
def round_tile(
    tile: Tiling, accumulator: Array, results: Array, finish: Finish, output: Output, corner: Pair
) -> None:
    """Apply the epilogue to a warpgroup's rows, and round them into half as many registers."""
    bias = cuda.local.array((tile.block_n + 31) // 32, tile.element)
    (top, left), (_, terms, (_, n)) = corner, output
    if finish.adds_bias:
        load_bias(tile, bias, terms, left)
    if finish.adds_c or terms[2] != 1:  # the tensor cores are waiting, so skip an alpha of 1
        for start in unroll(0, tile.block_n, PANEL):
            if left + start < n:  # with no branch, all of C would be loaded at once, and spill
                for x in unroll(start, min(start + PANEL, tile.block_n), FRAGMENT):
                    fragment = accumulator[x // 2 :]
                    finish_fragment(fragment, finish.add_terms, output, (top, left + x))
    for x in unroll(0, tile.block_n, FRAGMENT):
        if finish.adds_bias:
            add_bias(accumulator[x // 2 :], bias, x)
        round_fragment(accumulator[x // 2 :], results[x // 2 :], finish.activate)


@cuda.jit(device=True)
def write_rows(tile: Tiling, buffer: Array, d: Array, top: int, left: int) -> None:
    """What a TMA store does, for rows that it cannot write. Each warp takes runs of 32 elements."""
    values = cuda.local.array(8, tile.element)  # loaded together, so that their latencies overlap
    half, x = uint32(cuda.threadIdx.x) % WARPGROUP // PANEL, uint32(cuda.threadIdx.x) % PANEL
    rows = int32(max(min(PANEL, d.shape[0] - top), 0) if left + x < d.shape[1] else 0)
    for first in range(int32(8 * half), int32(rows - 7), int32(16)):
        for y in unroll(8):
            values[y] = buffer[uint64(first + y), x ^ (y * VECTOR)]
        for y in unroll(8):
            d[uint64(top + first + y), uint64(left + x)] = values[y]
    for y in range(int32(rows // 8 * 8 + half), rows, int32(2)):
        d[uint64(top + y), uint64(left + x)] = buffer[uint32(y), uint32(x ^ (y % 8 * VECTOR))]


@cuda.jit(device=True)
def store_panel(
    tile: Tiling, buffer: Array, results: Array, panel: int, d: Any, corner: Pair
) -> None:
    """Send 64 columns of a warpgroup's results to D through `buffer`. The store is left running."""
    thread, lane = uint32(cuda.threadIdx.x) % WARPGROUP, uint32(cuda.threadIdx.x) % 32
    barrier = 1 + cuda.threadIdx.x // WARPGROUP
    row = FRAGMENT * (thread // 32) + lane % FRAGMENT
    left = min(panel * PANEL, tile.block_n - PANEL)  # the last may overlap the one before it
    if thread == 0:
        isa.tma_store_wait(BUFFERS - 1)
    isa.named_barrier(barrier, WARPGROUP)  # the buffer is free
    for x in unroll(0, PANEL, FRAGMENT):
        vector = (x // VECTOR + lane // FRAGMENT) ^ (row % 8)  # the swizzle that TMA undoes
        isa.stmatrix(buffer, (row, vector * VECTOR), results[(left + x) // 2 :])
    isa.fence_proxy_async()
    isa.named_barrier(barrier, WARPGROUP)  # the buffer is full
    if tile.plain_stores:  # d is then an array, and not a tensor map
        write_rows(tile, buffer, d, corner[0], corner[1] + left)
    elif thread == 0:
        isa.tma_store(d, corner[0], corner[1] + left, buffer)
        isa.tma_store_commit()


@cuda.jit(device=True)
def store_tile(
    tile: Tiling, accumulator: Array, consumer: int, finish: Finish, output: Output, corner: Pair
) -> None:
    """Write a warpgroup's accumulator to D, a panel at a time."""
    shape = tile.consumers, BUFFERS, PANEL, PANEL
    staging = cuda.shared.array(shape, tile.element, alignment=1024)
    results = cuda.local.array(tile.block_n // 2, tile.element)
    own_corner = corner[0] + consumer * PANEL, corner[1]
    round_tile(tile, accumulator, results, finish, output, own_corner)
    for panel in unroll(tile.panels_n):  # TMA drains one buffer while the other is filled
        store_panel(tile, staging[consumer, panel % BUFFERS], results, panel, output[0], own_corner)

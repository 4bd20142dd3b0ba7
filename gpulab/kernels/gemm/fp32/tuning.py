"""Which tile sizes, and how many splits of K, suit a problem: a short list and a rough model.

The model only has to rank the candidates. It counts instructions, and it knows that blocks run
in waves and that a lone warp cannot hide its own latency. Its constants are in cycles, fitted to
sweeps on an H200.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from gpulab.core.hardware import WARP_SIZE, Architecture
from gpulab.core.occupancy import occupancy
from gpulab.core.tensor import ceil_div
from gpulab.kernels.gemm.fp32.layouts import reads_transposed
from gpulab.kernels.gemm.fp32.tiling import Tiling
from gpulab.kernels.gemm.operation import GemmProblem
from gpulab.kernels.gemm.sizes import slowest

SCHEDULERS = 4  # in an SM, each issuing one instruction a cycle
FRAGMENT = 0.6  # loading one element of a fragment
PLAIN_VECTOR = 38.6  # moving a vector from global to shared memory
TRANSPOSING = 1.5  # more, for each k in the tile: the stores conflict more in a deeper one
LOOP = 51.6  # the rest of an iteration
LONE_WARP = 230.0  # the stalls of an iteration, which other warps would have covered
LATENCY = 1640.0  # a trip to global memory
MEMORY_BYTE = 0.0841  # a byte at one SM's share of the memory's bandwidth
ROUND = 10.6  # a round of the epilogue
ELEMENT = 68.4  # each element that a thread stores in it
SECOND_KERNEL = 2810.0
PARTIAL = 0.277  # an SM adds one element of a partial product


def _sizes(block: tuple[int, int, int], warp: tuple[int, int], thread: tuple[int, int]) -> Any:
    names = ("block_m", "block_n", "block_k", "warp_m", "warp_n", "thread_m", "thread_n")
    return dict(zip(names, (*block, *warp, *thread), strict=True))


WHOLE_TILES = (
    _sizes((128, 256, 8), (32, 128), (8, 16)),
    _sizes((128, 128, 8), (32, 128), (8, 16)),
    _sizes((64, 256, 8), (32, 128), (8, 16)),
    _sizes((96, 128, 8), (48, 64), (12, 8)),
    _sizes((128, 128, 16), (32, 64), (8, 8)),
    _sizes((64, 128, 16), (32, 64), (8, 8)),
    _sizes((32, 256, 16), (32, 64), (8, 8)),
    _sizes((64, 64, 16), (16, 64), (4, 8)),
    _sizes((32, 128, 16), (16, 64), (4, 8)),
    _sizes((16, 128, 16), (16, 32), (4, 4)),
    _sizes((128, 16, 16), (32, 16), (4, 4)),
)
SLICED_TILES = (
    _sizes((64, 128, 16), (32, 128), (8, 16)) | {"slices": 2},
    _sizes((64, 64, 32), (32, 64), (8, 8)) | {"slices": 4},
    _sizes((32, 64, 32), (16, 64), (4, 8)) | {"slices": 4},
    _sizes((32, 32, 32), (16, 32), (4, 4)) | {"slices": 4},
)


@cache
def blocks_per_sm(bounds: tuple[int, int], shared_floats: int, limits: Architecture) -> int:
    threads, blocks = bounds
    registers = min(limits.registers_per_sm // (threads * blocks), limits.registers_per_thread)
    found = occupancy(threads, registers=registers, shared_bytes=4 * shared_floats, device=limits)
    return found.blocks


def output_tiles(tile: Tiling, p: GemmProblem) -> int:
    return ceil_div(p.m, tile.block_m) * ceil_div(p.n, tile.block_n)


def epilogue_cycles(tile: Tiling, warps: float = 1) -> float:
    """Much of it is waiting, so more warps on a scheduler lengthen it less than in proportion."""
    return tile.thread_m * (ROUND + ELEMENT * warps**0.5 * tile.thread_n / tile.slices)


def gemm_cycles(tile: Tiling, p: GemmProblem) -> float:
    """How long the busiest SM takes."""
    step = tile.thread_m * tile.thread_n + FRAGMENT * (tile.thread_m + tile.thread_n)
    transposed = tile.vectors_a + tile.vectors_b * reads_transposed(p)
    moving = PLAIN_VECTOR * (tile.vectors_a + tile.vectors_b)
    issued = tile.warp_k * step + moving + TRANSPOSING * tile.block_k * transposed + LOOP
    iterations = ceil_div(ceil_div(p.k, tile.block_k), tile.splits)
    block_bytes = 4 * (p.m + p.n) * tile.block_k / output_tiles(tile, p)  # in an iteration

    def wave(blocks: int) -> float:
        warps = ceil_div(blocks * tile.threads, WARP_SIZE * SCHEDULERS)
        multiplying = issued * warps + LONE_WARP / warps
        iteration = slowest(multiplying, LATENCY, MEMORY_BYTE * block_bytes * blocks)
        return LATENCY + iterations * iteration + epilogue_cycles(tile, warps)

    resident = blocks_per_sm(tile.launch_bounds, tile.shared_floats, p.device.architecture)
    full, rest = divmod(ceil_div(output_tiles(tile, p) * tile.splits, p.device.sm_count), resident)
    return full * wave(resident) + (wave(rest) if rest else 0)


def cycles(tile: Tiling, p: GemmProblem) -> float:
    """The whole product's time, with the second kernel that a split K needs."""
    adding = SECOND_KERNEL + PARTIAL * (tile.splits + 1) * p.m * p.n / p.device.sm_count
    return gemm_cycles(tile, p) + adding * (tile.name == "split_k")


def serial_cycles(tile: Tiling, p: GemmProblem) -> float:
    each_split = epilogue_cycles(tile) + LATENCY * (4 + tile.thread_m)
    return gemm_cycles(tile, p) + (tile.splits - 1) * each_split


def every_tile(rung: Tiling) -> list[Tiling]:
    return [rung(**{"slices": 1} | sizes) for sizes in (*WHOLE_TILES, *SLICED_TILES)]


def every_split(rung: Tiling, p: GemmProblem) -> Iterator[Tiling]:
    """Each tile with a few splits, and with those that just give each SM one or more blocks."""
    most = max(1, min(ceil_div(p.k, 32), 4 * (p.m + p.n) * p.k // (p.m * p.n)))  # bounds workspace
    for tile in every_tile(rung):
        filling = (n * p.device.sm_count // output_tiles(tile, p) for n in (1, 2, 3, 4, 6))
        for splits in sorted({min(max(n, 2), most) for n in (2, 3, 4, *filling)}):
            yield tile(splits=splits)


def fastest(p: GemmProblem, tiles: Iterable[Tiling]) -> Tiling:
    return min(tiles, key=lambda tile: cycles(tile, p))


def beats(p: GemmProblem, *rungs: Any) -> bool:
    """Whether the first of these is the fastest, when each has its best tile sizes."""
    first, *others = (cycles(rung.tuned(p), p) for rung in rungs)
    return first < min(others)

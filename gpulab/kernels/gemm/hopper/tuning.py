"""Which tile, cluster and number of splits suit a product on Hopper: a model of each wave's time.

The constants are in nanoseconds. They only have to rank candidates, and `tools/tile_model.py` fits
them to a sweep on an H200.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, product
from typing import NamedTuple

from gpulab.core.hardware import LINE_BYTES
from gpulab.core.tensor import Tensor, ceil_div
from gpulab.isa.warpgroup_mma import PANEL
from gpulab.kernels.gemm.operation import GemmProblem
from gpulab.kernels.gemm.sizes import VECTOR_BYTES, Pair, slowest

STEP = 107.0  # the least that a step along K takes
PRODUCT = 0.0146  # a step's multiplying, for each element of the tile
SHARED_ROW = 0.403  # a row of 64 passes into shared memory, or out of it to a warpgroup
L2_ROW = 0.723  # a row's share of the L2 cache, when every SM is loading
STRADDLING = 1.24  # the share more for a row that lies across two lines
MISALIGNED = 1.51  # and more again if rows start in the middle of a sector
EMPTY_ROW = 4.15  # TMA fills a row past the matrix's edge with zeros
CLUSTER_ROW = 0.785  # a row, where two blocks must keep in step
MEMORY_BYTE = 0.0279  # a byte at one SM's share of main memory
UNEVEN = 1.2  # an early start on just over half of the SMs spreads the blocks badly
START = 1650.0  # the first load and the last store
CROWDED = 685.0  # more if the kernel before has left no idle SMs to start on
CLUSTER_START = 239.0
ROUNDING = 0.0517  # an element's part of an epilogue that the tensor cores wait for
STAGED = 0.0993  # storing it with TMA, when every SM is storing,
DIRECT = 0.151  # or without TMA,
SPLIT = 0.279  # or in FP32
PLAIN = 0.134  # more if D's rows are unaligned, to store it from shared memory,
SCATTERED = 0.42  # or from registers, unless the operands are swapped
SECOND_KERNEL = 645.0
PARTIAL = 0.0777  # an SM adds one element of a partial product
COPY = 1700.0  # a kernel that realigns an operand,
COPY_BYTE = 0.065  # and an SM's share of its work
NARROW_ROW = 1.7  # a row that `cp.async` loads,
NARROW_COPY = 0.0451  # and each of its copies

_L2_HOLDS = 24 << 20  # bytes that all SMs read, of which each half of the cache keeps a copy
_overlapped = partial(slowest, sharpness=3)


class Choice(NamedTuple):
    block_m: int
    block_n: int
    splits: int = 1
    swap: bool = False
    staged: bool = True  # it stores with TMA, as all but `skinny` do
    cluster: Pair = (1, 1)  # blocks down, which share B, and across, which share A
    realign: bool = False  # the smaller operand is first copied to aligned rows
    copy_width: int = 0  # elements in a `cp.async`, if that loads the operands in place of TMA


def row_alignment(matrix: Tensor) -> int:
    return math.gcd(max(matrix.strides), matrix.alignment, LINE_BYTES)


def row_cost(operand: Tensor) -> float:
    """What loading a row costs, as a multiple of an aligned row's cost."""
    alignment = row_alignment(operand)
    if alignment < VECTOR_BYTES:  # TMA cannot read it, so it gets an aligned copy
        return 1
    return 1 + STRADDLING * (1 - alignment / LINE_BYTES) + MISALIGNED * (alignment == VECTOR_BYTES)


def has_unaligned_result(p: GemmProblem) -> bool:
    """Whether D is row-major, with rows that do not start and end on 16-byte boundaries."""
    alignment = math.gcd(row_alignment(p.d), p.n * p.d.itemsize)
    return p.d.strides[1] == p.d.itemsize and alignment < VECTOR_BYTES


def b_passes_through(p: GemmProblem, band: int) -> bool:
    """Whether waves reuse a band of A, while B is too large to stay in L2 for the next band."""
    return p.m >= band and p.b.size * p.b.itemsize > _L2_HOLDS


def is_short(p: GemmProblem) -> bool:
    """An early start for the next kernel saves a microsecond, but slows a long product by more."""
    return p.m * p.n * p.k < 5e10


def copying(p: GemmProblem, choice: Choice) -> float:
    """The time of the kernels that copy operands for TMA to read."""
    moved = [x for x in (p.a, p.b) if row_alignment(x) < VECTOR_BYTES and not choice.copy_width]
    sizes = [x.size for x in moved] + [min(p.m, p.n) * p.k] * choice.realign
    return sum(COPY + COPY_BYTE * 2 * size / p.device.sm_count for size in sizes)


def nanoseconds(p: GemmProblem, choice: Choice) -> float:
    block_m, block_n, splits, swap, staged, (cluster_m, cluster_n), realign, copy_width = choice
    m, n, sms = *((p.n, p.m) if swap else (p.m, p.n)), p.device.sm_count
    down = ceil_div(m, block_m * cluster_m) * cluster_m
    across = ceil_div(n, block_n * cluster_n) * cluster_n
    blocks, steps = down * across * splits, ceil_div(ceil_div(p.k, PANEL), splits)
    waves, elements, paired = ceil_div(blocks, sms), block_m * block_n, cluster_m * cluster_n > 1

    # Rows past the edges, once tiles have been moved inside. A lone wave waits for its corner tile.
    below = max(block_m - m, 0 if staged else -m % 16)
    beside = max(block_n - n, -n % 16) if staged else across * block_n - n
    empty = max((below + beside) / waves, below / down + beside / across)

    costs = [row_cost(x) for x in ((p.b, p.a) if swap else (p.a, p.b))]
    if realign:
        costs[m > n] = 1
    rows_loaded = costs[0] * block_m / cluster_n + costs[1] * block_n / cluster_m
    narrow = copy_width and NARROW_ROW + NARROW_COPY * PANEL / copy_width
    in_the_sm = _overlapped(
        STEP,
        PRODUCT * elements,
        SHARED_ROW * (block_m + block_n + block_m // PANEL * (PANEL + block_n)),
        narrow * (block_m + block_n) if copy_width else EMPTY_ROW * empty,
        CLUSTER_ROW * paired * (block_m + block_n),
    )

    def mainloop(running: float) -> float:
        load = running / sms * (UNEVEN if waves == 1 and 0.5 < running / sms < 0.7 else 1)
        from_memory = MEMORY_BYTE * 2 * (m + n) * PANEL * splits / blocks
        return steps * _overlapped(in_the_sm, load * L2_ROW * rows_loaded, load * from_memory)

    fixed = START + CROWDED * (2 * blocks > sms) + CLUSTER_START * paired + copying(p, choice)
    if splits == 1 and has_unaligned_result(p):
        fixed += (PLAIN if staged else 0 if swap else SCATTERED) * m * n / sms
    if staged:  # persistent blocks share the tiles out evenly, and defer all stores but the last
        storing = STAGED * elements * blocks / waves / sms * (waves - 1) / waves
        return fixed + waves * _overlapped(mainloop(blocks / waves) + ROUNDING * elements, storing)
    if splits > 1:
        fixed += SECOND_KERNEL + PARTIAL * (splits + 1) * m * n / sms
    fixed += waves * (SPLIT if splits > 1 else DIRECT) * elements
    return fixed + (waves - 1) * mainloop(sms) + mainloop(blocks - (waves - 1) * sms)


def staged_choices(*clusters: Pair) -> Iterator[Choice]:
    sizes = product(clusters or [(1, 1)], (128, 64), range(256, PANEL - 1, -16))
    return (Choice(rows, cols, cluster=cluster) for cluster, rows, cols in sizes)


def cluster_choices() -> Iterator[Choice]:
    return staged_choices((2, 1), (1, 2))


def width_in_place(p: GemmProblem) -> int:
    """The elements in a `cp.async` that can read both operands where TMA cannot, or else 0."""
    width = math.gcd(row_alignment(p.a), row_alignment(p.b)) // p.a.itemsize
    return width if width in (2, 4) and p.a.is_contiguous() and p.b.T.is_contiguous() else 0


def skinny_choices(p: GemmProblem) -> Iterator[Choice]:
    """The shorter side goes across, in equal parts. Splits fill about a half to three waves."""
    short, long = sorted((p.m, p.n))
    copy_width = width_in_place(p)
    for cluster in (1, 2) if short > 32 else (1,):
        unit = 8 * cluster
        widths = {ceil_div(short, unit * parts) * unit for parts in range(1, 7)} | {16, 32, 64, 128}
        fitting = sorted(width for width in widths if width < short + unit and width <= 256)
        for block_n, block_m in product(fitting, (64, 128)):
            tiles = ceil_div(long, block_m * cluster) * cluster * ceil_div(short, block_n)
            filling = (int(waves * p.device.sm_count / tiles) for waves in (0, 0.5, 1, 2, 3))
            for splits in sorted({max(1, min(each, p.k // (2 * PANEL))) for each in filling}):
                choice = Choice(block_m, block_n, splits, p.m <= p.n, False, (cluster, 1))
                yield choice
                if copy_width and cluster == 1 and block_n <= 128:
                    yield choice._replace(copy_width=copy_width)


def all_choices(p: GemmProblem) -> Iterator[Choice]:
    few_tiles = p.m * p.n <= 128 * 256 * p.device.sm_count or min(p.m, p.n) < PANEL
    return chain(staged_choices(), cluster_choices(), skinny_choices(p) if few_tiles else ())


def with_realigned(p: GemmProblem, choices: Iterable[Choice]) -> Iterator[Choice]:
    """A copy can pay only for an operand that is misaligned, and much the smaller of the two."""
    small, large = sorted((p.a, p.b), key=lambda operand: operand.size)
    worth_trying = row_cost(small) > 1 and large.size > 2 * small.size
    for choice in choices:
        yield choice
        if worth_trying and not choice.copy_width:
            yield choice._replace(realign=True)


@lru_cache(maxsize=1)  # each kernel asks in turn
def best_of_all(p: GemmProblem) -> Choice:
    return fastest(p, all_choices(p))


def fastest(p: GemmProblem, choices: Iterable[Choice]) -> Choice:
    return min(with_realigned(p, choices), key=lambda choice: nanoseconds(p, choice))

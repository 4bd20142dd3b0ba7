"""The Tensor Memory Accelerator: one thread copies a whole box between global and shared memory.

A `TensorMap(matrix, box, swizzle)`, made on the host and passed as a kernel argument, describes the
matrix and the box. Whatever part of a box lies outside the matrix loads as zero and is not stored.
For an array with more than two axes, `row` is a tuple: the indices along all axes but the last.
"""

import math
from typing import Any

import numpy as np

from gpulab.core.instruction import Operand, instruction
from gpulab.core.language import Array
from gpulab.core.launch import TensorMap, check_tensor_map
from gpulab.errors import LaunchError, MisalignedAccess, OutOfBounds
from gpulab.isa.mbarrier import each_barrier, takes_barriers

CHUNK_BYTES = 16
LINE_BYTES = 128
_LOAD = "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes"
_EVICT_FIRST = "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;"


def swizzled(address: Any, width: int) -> Any:
    """Where a swizzle of `width` bytes (0 for none) puts the byte meant for a shared address.

    The number of the 16-byte chunk is XORed with the number of the 128-byte line.
    """
    chunks = max(width // CHUNK_BYTES, 1)
    return address ^ (address // LINE_BYTES % chunks * CHUNK_BYTES)


def tile_start(lanes: Any, tile: Any, nbytes: int, swizzle: int) -> int:
    """The shared address of a simulated tile, which must be aligned and hold `nbytes`."""
    if tile.space != "shared":
        lanes.fault(f"the tile must be in shared memory, but {tile.name} is {tile.space}")
    held = tile.dtype.itemsize
    for extent, stride in zip(tile.shape[::-1], tile.strides[::-1], strict=True):
        if (extent := lanes.same(extent, "the tile's shape")) > 1 and np.any(stride != held):
            lanes.fault(f"the tile in {tile.name} must be contiguous")
        held *= extent
    if held < nbytes:
        lanes.fault(
            f"the tile in {tile.name} holds {held} bytes, but {nbytes} are needed",
            error=OutOfBounds,
        )
    start = lanes.same(lanes.address(tile), "the tile")
    alignment = max(8 * swizzle, LINE_BYTES)  # a swizzle repeats every eight rows
    if start % alignment:
        lanes.fault(
            f"the tile in {tile.name} does not start on a {alignment}-byte boundary",
            fix=f"Declare it with cuda.shared.array(shape, dtype, alignment={alignment}).",
            error=MisalignedAccess,
        )
    return start


def _loads(tile: Operand, matrix: Operand, row: Operand, col: Operand, *barrier: Operand) -> None:
    _stores(matrix, row, col, tile)
    takes_barriers(*barrier)


def _stores(matrix: Operand, row: Operand, col: Operand, tile: Operand) -> None:
    if matrix.ndim is not None:
        raise TypeError("TMA takes a TensorMap(array, box) made on the host, not the array itself")
    if tile.ndim is None:
        raise TypeError("the tile must be a shared array, or a part of one such as tiles[stage]")


@instruction(arch="sm_90", constants=("evict_first",), returns=_loads)
def tma_load(
    tile: Array,
    matrix: TensorMap,
    row: Any,
    col: int,
    barriers: Array,
    index: Any,
    evict_first: bool = False,
) -> None:
    """Start copying the box whose corner is `matrix[row, col]` into the shared array `tile`.

    The whole box's bytes count towards the current phase of the mbarrier `barriers[index]`.
    Nobody may touch the tile before waiting for that phase. `evict_first` asks the L2 cache to
    give this data up before any other.
    """


@tma_load.ptx
def _(asm: Any, tile: Any, matrix: Any, row: Any, col: Any, *others: Any) -> None:
    barriers, index, evict_first = others
    target, barrier = asm.shared_address(tile), asm.shared_address(barriers, index)
    corner = _corner(asm, row, col)
    text = _LOAD.format(len(corner))
    if evict_first:
        policy = asm(_EVICT_FIRST, returns=np.uint64, volatile=False)
        text += ".L2::cache_hint [$0], [$1, $2], [$3], $4;"
        asm(text, target, matrix, corner, barrier, policy, memory=True)
    else:
        asm(text + " [$0], [$1, $2], [$3];", target, matrix, corner, barrier, memory=True)


@tma_load.simulated
def _(lanes: Any, *operands: Any) -> None:
    for thread in lanes.split(lanes.thread):
        _load(thread, [None], *thread.pick(operands[:-1]))  # the simulator has no cache


@instruction(arch="sm_90a", returns=_loads)
def tma_multicast(
    tile: Array, matrix: TensorMap, row: Any, col: int, barriers: Array, index: Any, ranks: int
) -> None:
    """`tma_load` that reads the box once and delivers it to several blocks of the cluster.

    Bit r of `ranks` sends it to the same `tile` of block r, counted by that block's own barrier.
    """


@tma_multicast.ptx
def _(
    asm: Any, tile: Any, matrix: Any, row: Any, col: Any, barriers: Any, index: Any, ranks: Any
) -> None:
    target, barrier = asm.shared_address(tile), asm.shared_address(barriers, index)
    corner = _corner(asm, row, col)
    text = _LOAD.format(len(corner)) + ".multicast::cluster [$0], [$1, $2], [$3], $4;"
    asm(text, target, matrix, corner, barrier, asm.cast(ranks, np.uint16), memory=True)


@tma_multicast.simulated
def _(lanes: Any, *operands: Any) -> None:
    for thread in lanes.split(lanes.thread):
        *load, ranks = thread.pick(operands)
        ranks, blocks = thread.same(ranks, "ranks"), lanes.cluster_size
        if not 0 < ranks < 1 << blocks:
            thread.fault(
                f"ranks={ranks:#b} must name one or more of the cluster's {blocks} blocks",
                fix="Give the cluster's size with @cuda.jit(cluster=...).",
            )
        _load(thread, [rank for rank in range(blocks) if ranks >> rank & 1], *load)


@instruction(arch="sm_90", returns=_stores)
def tma_store(matrix: TensorMap, row: Any, col: int, tile: Array) -> None:
    """Start copying the shared array `tile` to the box whose corner is `matrix[row, col]`.

    Threads that wrote the tile call `fence_proxy_async()` and then meet this one at a barrier.
    The tile must not change until `tma_store_commit()` and `tma_store_wait()`. TMA writes whole
    16-byte chunks, so the matrix's rows must be a multiple of 16 bytes long.
    """


@tma_store.ptx
def _(asm: Any, matrix: Any, row: Any, col: Any, tile: Any) -> None:
    corner = _corner(asm, row, col)
    text = f"cp.async.bulk.tensor.{len(corner)}d.global.shared::cta.bulk_group [$0, $1], [$2];"
    asm(text, matrix, corner, asm.shared_address(tile), memory=True)


@tma_store.simulated
def _(lanes: Any, *operands: Any) -> None:
    for thread in lanes.split(lanes.thread):
        matrix, row, col, tile = thread.pick(operands)
        array, in_global, inside, in_shared = _box(thread, matrix, row, col, tile)
        if min(_simulated_corner(thread, row, col)) < 0:
            thread.fault("a TMA store cannot start at a negative row or column", error=OutOfBounds)
        per_chunk = CHUNK_BYTES // array.dtype.itemsize
        if (inside.reshape(-1, per_chunk).sum(axis=1) % per_chunk).any():
            thread.fault(
                f"TMA stores whole {CHUNK_BYTES}-byte chunks, so it would write past the ends of "
                f"the rows of {array.name}, which have {array.shape[-1]} elements",
                fix=f"Make the tensor map over rows padded to a multiple of {per_chunk} elements.",
                error=OutOfBounds,
            )
        reads, writes = _store_queues(thread)
        values = thread.read("shared", in_shared, array.dtype, by=reads, counted=False)
        thread.write(array, in_global, values, by=writes, mask=inside, counted=False)


@instruction(arch="sm_90")
def tma_store_commit() -> None:
    """Close a group of the stores that this thread has started, so that it can wait for them."""


@tma_store_commit.ptx
def _(asm: Any) -> None:
    asm("cp.async.bulk.commit_group;", memory=True)


@tma_store_commit.simulated
def _(lanes: Any) -> None:
    for queue in _store_queues(lanes):
        queue.commit()


@instruction(arch="sm_90", constants=("pending", "written"))
def tma_store_wait(pending: int, written: bool = False) -> None:
    """Wait until all but this thread's newest `pending` groups have read their tiles.

    With `written`, wait also until they have reached global memory.
    """


@tma_store_wait.ptx
def _(asm: Any, pending: int, written: bool) -> None:
    asm(f"cp.async.bulk.wait_group{'' if written else '.read'} {pending};", memory=True)


@tma_store_wait.simulated
def _(lanes: Any, pending: int, written: bool) -> None:
    reads, writes = _store_queues(lanes)
    reads.wait(pending)
    if written:
        writes.wait(pending)


def _takes_a_space(space: Operand) -> None:
    if space.constant not in ("shared", "global"):
        raise TypeError(f'space is "shared" or "global", not {space.constant!r}')


@instruction(arch="sm_90", constants=("space",), returns=_takes_a_space)
def fence_proxy_async(space: str = "shared") -> None:
    """Let TMA and `wgmma` see this thread's earlier stores to "shared" or "global" memory.

    They reach it by another path than threads do, which a barrier alone does not order.
    """


@fence_proxy_async.ptx
def _(asm: Any, space: str) -> None:
    asm(f"fence.proxy.async.{'shared::cta' if space == 'shared' else space};", memory=True)


@fence_proxy_async.simulated
def _(lanes: Any, space: str) -> None:
    lanes.proxy_fence(space)


def _corner(asm: Any, row: Any, col: Any) -> list[Any]:
    return [asm.cast(x, np.int32) for x in (*row, col)][::-1]  # PTX puts the fastest axis first


def _simulated_corner(thread: Any, row: Any, col: Any) -> list[int]:
    rows = row if isinstance(row, tuple) else (row,)
    return [thread.same(x, "the box's corner") for x in (*rows, col)]


def _store_queues(lanes: Any) -> tuple[Any, Any]:
    fix = "The thread that stored calls tma_store_commit() and tma_store_wait({}); others then "
    fix += "need a barrier."
    reads = lanes.queue("tma_store", proxy=True, fix=fix.format("0"))
    return reads, lanes.queue("tma_store's write", proxy=True, fix=fix.format("0, written=True"))


def _checked(thread: Any, matrix: Any, axes: int) -> TensorMap:
    if not isinstance(matrix, tuple) or len(matrix) != 3 or getattr(matrix[0], "ndim", 0) != axes:
        summary = f"TMA takes a TensorMap over an array with as many axes as the corner: {axes}"
        thread.fault(summary, error=LaunchError)
    array, box, swizzle = matrix[0], tuple(map(thread.same, matrix[1])), thread.same(matrix[2])
    try:
        start = thread.same(thread.address(array))
        check_tensor_map(array, box, swizzle, math.gcd(start, CHUNK_BYTES))
    except ValueError as refusal:
        thread.fault(str(refusal), error=LaunchError)
    if swizzle and box[-1] * array.dtype.itemsize != swizzle:
        thread.fault(f"the simulator needs a swizzled box's rows to be {swizzle} bytes long")
    return TensorMap(array, box, swizzle)


def _box(thread: Any, matrix: Any, row: Any, col: Any, tile: Any) -> tuple[Any, Any, Any, Any]:
    """The map's array, and each element's global address, whether it exists, and shared address."""
    corner = _simulated_corner(thread, row, col)
    array, box, swizzle = _checked(thread, matrix, len(corner))
    itemsize, size = array.dtype.itemsize, math.prod(box)
    start = tile_start(thread, tile, size * itemsize, swizzle)
    in_shared = swizzled(start + np.arange(size)[None] * itemsize, swizzle)
    if corner[-1] * itemsize % CHUNK_BYTES:
        thread.fault(
            f"a box must start on a {CHUNK_BYTES}-byte boundary of its row, "
            f"which column {corner[-1]} does not",
            error=MisalignedAccess,
        )
    inside, in_global = np.ones((1, size), bool), thread.address(array)
    axes = np.indices(box).reshape(-1, 1, size), corner, array.shape, array.strides
    for within, first, length, stride in zip(*axes, strict=True):
        index = within.astype(np.int64) + first
        inside &= (index >= 0) & (index < length)
        in_global = in_global + index * stride
    return array, in_global, inside, in_shared


def _load(thread: Any, ranks: list[Any], *operands: Any) -> None:
    tile, matrix, row, col, barriers, index = operands
    array, in_global, inside, in_shared = _box(thread, matrix, row, col, tile)
    values = None
    for rank in ranks:
        for _, barrier in each_barrier(thread, barriers, index, rank):
            signal = barrier.signal
            if values is None:
                values = thread.read(
                    array, in_global, array.dtype, by=signal, mask=inside, counted=False
                )
            thread.write("shared", in_shared, values, by=signal, rank=rank, counted=False)
            if rank is not None:  # once a block has the box, the sender has done with its barrier
                signal.outlast(thread)
            barrier.count_bytes(values.nbytes)

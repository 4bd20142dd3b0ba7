"""Copies between layouts, so that each rung can ask for the one layout that it is fast on."""

import math
from functools import cache
from typing import Any

import numpy as np

from gpulab import Array, cuda, uint32, uint64, unroll
from gpulab.core.hardware import BANKS, WARP_SIZE
from gpulab.core.tensor import Tensor, ceil_div
from gpulab.isa import follow_previous_kernel
from gpulab.runtime.launch import Launch

THREADS = 256
BYTES_IN_FLIGHT = 32  # for each thread
_SMALL_BYTES = 2 << 20


@cache
def build(element: np.dtype[Any], height: int, width: int, threads: int, turns: bool) -> Any:
    """A kernel that fills `target` from `source`, cropped or padded with zeros, tile by tile.

    Threads write along the target's rows. If the source lies the other way (`turns`), they read
    along its columns and pass the tile through shared memory.
    """
    passes = height * width // threads
    pitch = width + (BANKS - 1) // height | 1  # a warp that goes down columns spans the banks

    @cuda.jit(device=True)
    def sweep(step: int, fast: int, slow: int) -> tuple[int, int]:
        """This thread's element of a tile. Neighbouring threads differ along the fast side."""
        t = cuda.threadIdx.x
        if threads % fast == 0:
            return t % fast, t // fast + step * (threads // fast)
        return t % (threads // slow) + step * (threads // slow), t // (threads // slow)

    @cuda.jit(launch_bounds=threads)
    def pack(source: Array, target: Array) -> None:
        tiles_across = uint32((target.shape[1] + width - 1) // width)
        top = uint32(cuda.blockIdx.x) // tiles_across * height
        left = uint32(cuda.blockIdx.x) % tiles_across * width

        follow_previous_kernel()
        # Every load is issued before the first store, which might otherwise overwrite its source.
        batch = cuda.local.array(passes, element)
        for step in unroll(passes):
            if turns:
                y, x = sweep(step, height, width)
            else:
                x, y = sweep(step, width, height)
            batch[step] = 0
            if top + y < source.shape[0] and left + x < source.shape[1]:
                batch[step] = source[uint64(top + y), uint64(left + x)]

        if turns:
            tile = cuda.shared.array((height, pitch), element)
            for step in unroll(passes):
                tile[sweep(step, height, width)] = batch[step]
            cuda.syncthreads()

        for step in unroll(passes):
            x, y = sweep(step, width, height)
            if top + y < target.shape[0] and left + x < target.shape[1]:
                target[uint64(top + y), uint64(left + x)] = tile[y, x] if turns else batch[step]

    return pack


@cuda.jit
def pack_rows(source: Array, target: Array) -> None:
    """The same for four axes, with a warp for each row."""
    rest, k = divmod(cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y, target.shape[2])
    i, j = divmod(rest, target.shape[1])
    if i < target.shape[0]:
        inside = i < source.shape[0] and j < source.shape[1] and k < source.shape[2]
        for col in range(cuda.threadIdx.x, target.shape[3], WARP_SIZE):
            if inside and col < source.shape[3]:
                target[i, j, k, col] = source[i, j, k, col]
            else:
                target[i, j, k, col] = 0


def runs_down_columns(matrix: Tensor) -> bool:
    """Whether neighbours in a column are closer in memory than neighbours in a row."""
    rows, columns = matrix.shape
    return rows > 1 and (columns == 1 or 0 < abs(matrix.strides[0]) < abs(matrix.strides[1]))


def widest_access(matrix: Tensor) -> int:
    """The most bytes in aligned accesses that cover each row exactly, or 0 if a row has gaps."""
    pitch, step = matrix.strides
    row_bytes = matrix.shape[1] * matrix.itemsize
    return math.gcd(16, matrix.alignment, pitch, row_bytes) if step == matrix.itemsize else 0


def _tile_along_rows(target: Tensor) -> tuple[int, int]:
    """A wide tile, since a misaligned run starts and ends with part of a line.

    A small copy takes as long as one block does, so it gets more blocks with less to do.
    """
    columns, size = target.shape[1], target.itemsize
    width = 1024 // size if columns * size >= 2048 else min(128, 1 << (columns - 1).bit_length())
    passes = BYTES_IN_FLIGHT // size if target.size * size > _SMALL_BYTES else 4
    return THREADS * passes // width, width


def copy_launch(source: Tensor, target: Tensor) -> Launch:
    """The launch that copies an array of up to four axes into another of any shape and strides."""
    if source.ndim in (1, 3):
        source, target = source[None], target[None]
    if source.itemsize <= 8:  # as plain bits, all types of one size share a kernel
        source, target = source.view(f"u{source.itemsize}"), target.view(f"u{source.itemsize}")
    if source.ndim == 4:
        block = WARP_SIZE, THREADS // WARP_SIZE
        blocks = ceil_div(target[:, :, :, 0].size, block[1])
        return Launch(pack_rows, blocks, block, (source, target), own=False)
    if runs_down_columns(target):
        source, target = source.T, target.T
    halves = source.itemsize == 2 and not runs_down_columns(source)
    if halves and (word := min(8, widest_access(source), widest_access(target))):
        source, target = source.view(f"u{word}"), target.view(f"u{word}")  # fewer loads and stores
    rows, columns = target.shape
    height = width = 64 if source.itemsize <= 4 else 32
    threads = THREADS
    if halves and rows >= 8:
        height, width = _tile_along_rows(target)
    elif 0 < (thin := min(rows, columns)) <= width // 2:  # a square would leave most threads idle
        lanes = WARP_SIZE * max(1, THREADS // WARP_SIZE // thin)
        threads, long = thin * lanes, lanes * min(16, BYTES_IN_FLIGHT // source.itemsize)
        height, width = (thin, long) if rows < columns else (long, thin)
    kernel = build(source.dtype, height, width, threads, runs_down_columns(source))
    tiles = ceil_div(rows, height) * ceil_div(columns, width)
    return Launch(kernel, tiles, threads, (source, target), own=False)

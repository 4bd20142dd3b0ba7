"""`stmatrix`: a warp stores a fragment of tensor-core results as whole rows of shared memory."""

from typing import Any

import numpy as np

from gpulab.core.dtypes import facts, is_half
from gpulab.core.instruction import Operand, instruction
from gpulab.core.language import Array


def _takes_fragment(tile: Operand, index: Operand, fragment: Operand) -> None:
    if tile.ndim is None or not is_half(tile.dtype):
        raise TypeError("the tile must be a shared array of float16 or bfloat16")
    if fragment.ndim != 1 or fragment.dtype not in (np.float32, tile.dtype):
        raise TypeError("the fragment must be a local array of float32 or of the tile's type")


@instruction(arch="sm_90", returns=_takes_fragment)
def stmatrix(tile: Array, index: Any, fragment: Array) -> None:
    """Round a warp's 16 × 16 fragment to the tile's type and store it as 32 half-rows of 8.

    Each lane holds `fragment[0:8]` as `wgmma` leaves any 16 columns of its totals. Lane i also
    says where one half-row goes: half i // 16 of row i % 16 starts at `tile[index]`. A fragment
    that `store_pair` has already rounded is stored as it is.
    """


@stmatrix.ptx
def _(asm: Any, tile: Any, index: Any, fragment: Any) -> None:
    if fragment.dtype == tile.dtype:
        pairs = asm.load(fragment, 0, 4, dtype=np.uint32)
    else:
        values = asm.load(fragment, 0, 8)
        convert = f"cvt.rn.{facts(tile.dtype).ptx}x2.f32 $0, $1, $2;"
        pairs = [
            asm(convert, high, low, returns=np.uint32, volatile=False)
            for low, high in zip(values[::2], values[1::2], strict=True)
        ]
    address = asm.shared_address(tile, index)
    asm("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], $1;", address, pairs, memory=True)


@stmatrix.simulated
def _(lanes: Any, tile: Any, index: Any, fragment: Any) -> None:
    lanes.collective(32)
    if tile.space != "shared":
        lanes.fault(f"the tile must be in shared memory, but {tile.name} is {tile.space}")
    with np.errstate(over="ignore"):
        held = lanes.load(fragment, 0, count=8).astype(tile.dtype)
    # From [warp, row, lane in the row, matrix, pair] to [warp, matrix, row, lane in the row, pair].
    rows = held.reshape(-1, 8, 4, 4, 2).transpose(0, 3, 1, 2, 4)
    lanes.store(tile, index, rows.reshape(-1, 8))

"""A helper as release 0.1.0 had it. That release's chapter 5.5 calls it from a kernel."""

from typing import Any

from gpulab import cuda, int32
from gpulab.kernels.gemm.hopper.k16_persistent import Persistent
from gpulab.kernels.gemm.hopper.mainloop import ceil_div32


@cuda.jit(device=True)
def tile_corner(tile: Persistent, height: int, number: int, m: int, n: int) -> Any:
    """Where tile `number` starts, going down a band of rows and then to the band's next column."""
    down, across = ceil_div32(m, height), ceil_div32(n, tile.block_n)
    band = min(ceil_div32(tile.band, height), down)
    top, within = number // (band * across) * band, number % (band * across)
    rows = min(band, down - top)
    return int32((top + within % rows) * height), int32(within // rows * tile.block_n)

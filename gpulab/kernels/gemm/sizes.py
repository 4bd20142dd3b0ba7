"""What every family asks of its tile sizes, and how a grid covers any matrix."""

from collections.abc import Iterator

from gpulab.core.hardware import Architecture
from gpulab.core.tensor import ceil_div
from gpulab.runtime.rung import Rung

VECTOR_BYTES = 16  # the widest load or store
GRID_ROWS = Architecture.grid_limits[1]
SHARPNESS = 6
Pair = tuple[int, int]


def require_multiple(rung: Rung, whole: str, part: str | int, reason: str) -> None:
    """Raise unless the size called `whole` is a multiple of `part`, a size's name or a number."""
    size = getattr(rung, whole)
    step = part if isinstance(part, int) else getattr(rung, part)
    if size % step:
        wanted = step if isinstance(part, int) else f"{part} = {step}"
        raise ValueError(f"{rung.name}: {whole} = {size} must be a multiple of {wanted}: {reason}")


def slowest(*times: float, sharpness: int = SHARPNESS) -> float:
    """The time for jobs that overlap: the longest, and a little more if others come close."""
    return float(sum(time**sharpness for time in times) ** (1 / sharpness))


def grids(m: int, n: int, block_m: int, block_n: int) -> Iterator[tuple[slice, Pair]]:
    """The rows and the grid of each launch. One is enough unless there are millions of rows."""
    most = GRID_ROWS * block_m
    for top in range(0, m, most):
        height = min(most, m - top)
        yield slice(top, top + height), (ceil_div(n, block_n), ceil_div(height, block_m))

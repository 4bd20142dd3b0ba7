"""One SM's way through several tiles of D, with a new block for each or one persistent block."""

from dataclasses import dataclass

from gpulab.core.checks import positive, whole

Stretch = tuple[float, float, int]  # from which cycle, to which, and for which tile
_ROUNDING = 0.2  # the share of an epilogue that needs the accumulators


@dataclass(frozen=True)
class Shift:
    """When the SM receives each stage, multiplies it, and stores each tile."""

    loads: tuple[Stretch, ...]
    products: tuple[Stretch, ...]
    epilogues: tuple[Stretch, ...]

    @property
    def cycles(self) -> float:
        return self.epilogues[-1][1]

    @property
    def busy(self) -> float:
        """The share of the time in which the tensor cores work."""
        return sum(end - start for start, end, _ in self.products) / self.cycles


def shift(
    persistent: bool,
    steps: int,
    *,
    tiles: int = 3,
    stages: int = 4,
    multiply: float = 1024,
    transfer: float = 700,
    latency: float = 1500,
    epilogue: float = 1500,
    defer_stores: bool = False,
) -> Shift:
    """Schedule `tiles` tiles of `steps` steps. The four times are in cycles.

    A load is asked for once its stage is free and its block has started. Its bytes take `transfer`
    cycles, from `latency` later or when the load before it is in. A new block starts only when the
    last has ended, since one block fills the SM's shared memory. With `defer_stores`, a
    persistent block multiplies again once it has rounded its results, a fifth of the epilogue.
    """
    for name, count in {"steps": steps, "tiles": tiles, "stages": stages}.items():
        whole(name, count, most=1024)
    times = {"multiply": multiply, "transfer": transfer, "latency": latency, "epilogue": epilogue}
    for name, cycles in times.items():
        positive(name, cycles)
    loads: list[Stretch] = []
    products: list[Stretch] = []
    epilogues: list[Stretch] = []
    arrived = consumers_free = 0.0
    for tile in range(tiles):
        block_start = 0.0 if persistent else consumers_free
        for _ in range(steps):
            stage_free = products[-stages][1] if len(products) >= stages else 0.0
            arrived = max(arrived, max(block_start, stage_free) + latency) + transfer
            consumers_free = max(consumers_free, arrived) + multiply
            loads.append((arrived - transfer, arrived, tile))
            products.append((consumers_free - multiply, consumers_free, tile))
        start = max(consumers_free, epilogues[-1][1] if epilogues else 0)
        epilogues.append((start, start + epilogue, tile))
        consumers_free = start + epilogue * (_ROUNDING if persistent and defer_stores else 1)
    return Shift(tuple(loads), tuple(products), tuple(epilogues))

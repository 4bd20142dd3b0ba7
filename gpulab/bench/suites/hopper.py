"""The Hopper rungs where they differ: a short K, operands far past L2, and misaligned rows."""

from collections.abc import Iterator

from gpulab.bench import Case, Machine, Sanitized, Timed
from gpulab.kernels.gemm import clustered, persistent, tma_wgmma, warp_specialized
from gpulab.kernels.gemm.benchmark import named


def cases(machine: Machine) -> Iterator[Case]:
    if machine.architecture != "sm_90":
        return
    for rung in tma_wgmma, warp_specialized, persistent, clustered:
        for shape in (8192, 8192, 512), (8192, 8192, 8192):
            if rung is persistent:
                yield Timed(*named("stores not deferred", shape, rung(defer_stores=False)))
            yield Timed(*named(rung.name, shape, rung))
    yield Timed(*named("row-major order", (8192, 8192, 8192), persistent(band=128)))
    for side in 1024, 1000:
        for name in "persistent", "clustered":
            yield Timed(*named(name, (side, side, side), name, dtype="float16", replayed=True))
    yield Sanitized(*named("several tiles", (520, 263, 421), persistent(sms=2)))
    yield Sanitized(*named("side by side", (520, 263, 421), clustered(sms=2, side_by_side=True)))

"""What each idea for a product with few rows is worth, on one layer. Shapes are MxNxK."""

from collections.abc import Iterator

from gpulab.bench import Case, Machine, Sanitized, Timed
from gpulab.kernels.gemm import matvec, persistent, skinny
from gpulab.kernels.gemm.benchmark import named

LAYER = (8, 2048, 8192)


def cases(machine: Machine) -> Iterator[Case]:
    yield Sanitized(*named("matvec", (3, 263, 421), matvec(block_m=4), b_order="F"))
    if machine.architecture != "sm_90":
        return
    for label, rung in {
        "128 × 256 tiles": persistent,
        "128 × 64 tiles": persistent(block_n=64, stages=8),
        "swapped, 64 × 8 tiles": skinny(block_n=8, stages=16),
        "swapped, 64 × 8 tiles, 4 splits": skinny(block_n=8, stages=16, splits=4),
    }.items():
        yield Timed(*named(label, LAYER, rung, replayed=True))
    yield Sanitized(*named("skinny", (13, 263, 421), skinny(splits=3)))
    yield Sanitized(*named("paired", (45, 263, 421), skinny(block_n=48, splits=3, paired=True)))
    yield Sanitized(*named("float16 matvec", (2, 263, 421), dtype="float16"))

"""What each idea for a product with few rows is worth, on one layer. Shapes are MxNxK."""

from collections.abc import Iterator

from gpulab.bench import Case, Machine, Sanitized, Timed
from gpulab.kernels.gemm import matvec, mma_matvec, persistent, skinny
from gpulab.kernels.gemm.benchmark import named

LAYER, UNALIGNED = (8, 2048, 8192), (8, 4096, 4098)


def cases(machine: Machine) -> Iterator[Case]:
    yield Sanitized(*named("matvec", (3, 263, 421), matvec(block_m=4), b_order="F"))
    yield Sanitized(*named("mma_matvec", (11, 263, 421), mma_matvec))
    if machine.architecture != "sm_90":
        return
    for label, rung in {
        "128 × 256 tiles": persistent,
        "128 × 64 tiles": persistent(block_n=64, stages=8),
        "swapped, 64 × 8 tiles": skinny(block_n=8, stages=16),
        "swapped, 64 × 8 tiles, 4 splits": skinny(block_n=8, stages=16, splits=4),
    }.items():
        yield Timed(*named(label, LAYER, rung, replayed=True))
    for label, way in {
        "pack B, then TMA": skinny(block_n=8, stages=16, splits=2),
        "4-byte cp.async": skinny(block_m=128, block_n=8, stages=4, splits=4, copy_width=2),
        "every eighth row": mma_matvec(block_m=32, warps=16),
    }.items():
        yield Timed(*named(label, UNALIGNED, way, replayed=True))
    yield Sanitized(*named("skinny", (13, 263, 421), skinny(splits=3)))
    yield Sanitized(*named("paired", (45, 263, 421), skinny(block_n=48, splits=3, paired=True)))
    yield Sanitized(
        *named("plain stores", (131, 263, 424), persistent(block_n=80, plain_stores=True))
    )
    yield Sanitized(*named("cp.async", (45, 263, 422), skinny(stages=3, copy_width=2)))

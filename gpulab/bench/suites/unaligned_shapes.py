"""FP16 GEMM on shapes drawn at random, most of them with rows that TMA cannot read."""

from collections.abc import Iterator

from gpulab.bench import Case, Machine
from gpulab.bench.suites import random_shapes


def cases(machine: Machine) -> Iterator[Case]:
    return random_shapes.cases(machine, unaligned=True)

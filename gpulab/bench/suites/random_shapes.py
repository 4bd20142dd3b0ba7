"""FP16 GEMM on shapes that nobody chose, and that the model of tiles was not fitted on."""

import math
from collections.abc import Iterator

import numpy as np

from gpulab.bench import Case, Machine, Timed
from gpulab.kernels.gemm.benchmark import Shape, named


def shapes(seed: int, each: int, unaligned: bool = False) -> Iterator[tuple[str, Shape]]:
    """`each` of every kind. N and K are multiples of 8 or more, or if `unaligned`, of 1, 2 or 4."""
    generator = np.random.RandomState(seed)
    usual = (1, 2, 4) if unaligned else (8, 8, 16, 64, 128)

    def size(low: int, high: int, multiples: tuple[int, ...] = usual) -> int:
        multiple = int(generator.choice([x for x in multiples if x <= low]))
        length = math.exp(generator.uniform(math.log(low), math.log(high)))
        return round(length / multiple) * multiple

    for _ in range(each):
        side, tokens = size(256, 2700), (1, 8, 64)
        yield "square", (side, side, side)
        yield "decode", (size(1, 128, tokens), size(3000, 19000), size(3000, 19000))
        yield "batched decode", (size(128, 600, tokens), size(2000, 16000), size(2000, 14000))
        yield "prefill", (size(300, 16000, tokens), size(768, 8192), size(768, 6000))
        yield "deep", (size(32, 1024), size(32, 1024), size(16000, 70000))
        yield "shallow", (size(512, 12000), size(512, 8192), size(16, 400))
        yield "small", (size(64, 3000, tokens), size(256, 4096), size(256, 3000))


def cases(machine: Machine, unaligned: bool = False) -> Iterator[Case]:
    if machine.architecture == "sm_90":
        for kind, shape in dict.fromkeys(shapes(seed=0, each=8, unaligned=unaligned)):
            yield Timed(*named(kind, shape, dtype="float16", replayed=True), 0.80)

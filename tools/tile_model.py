"""Fit the constants of gpulab/kernels/gemm/hopper/tuning.py.

python -m tools.tile_model sweep FILE    on a Hopper GPU, with PyTorch: time many tiles
python -m tools.tile_model fit FILE      anywhere, with SciPy: print the constants
"""

import argparse
import json
import math
import statistics
from collections.abc import Callable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

import gpulab
from gpulab.bench.compiling import precompile
from gpulab.bench.measure import import_torch
from gpulab.bench.suites.random_shapes import shapes
from gpulab.core.cards import card_named
from gpulab.kernels.gemm import clustered, persistent, skinny
from gpulab.kernels.gemm.benchmark import Shape, work
from gpulab.kernels.gemm.hopper import tuning
from gpulab.kernels.gemm.hopper.tuning import Choice
from gpulab.kernels.gemm.operation import GemmProblem

H200 = card_named("H200").device
SEED = 1  # not the benchmark's, whose shapes must stay unseen
ROTATION_BYTES = 180e6  # three times the L2 cache
Sweep = list[tuple[GemmProblem, dict[Choice, float]]]  # in microseconds


def problem(shape: Shape) -> GemmProblem:
    a, b = (x.tensor(i) for i, x in enumerate(work(*shape, dtype="float16").inputs))
    return GemmProblem(H200, a, b, None, None, None, 1, 0, None)


def candidates(shape: Shape) -> Iterator[tuple[Choice, Any]]:
    """The best few of each family by today's model, so that it can be wrong about any family."""
    p = problem(shape)
    times = {c: tuning.nanoseconds(p, c) for c in tuning.with_realigned(p, tuning.all_choices(p))}
    limit = 1.4 * min(times.values())

    def family(choice: Choice) -> tuple[Any, ...]:
        return choice.staged, choice.cluster, choice.block_m, choice.realign, choice.copy_width

    close = sorted((c for c in times if times[c] < limit), key=lambda c: (family(c), times[c]))
    for (staged, cluster, *_), choices in groupby(close, family):
        rung = skinny if not staged else persistent if cluster == (1, 1) else clustered
        yield from ((c, rung.configured(p, c)) for c in islice(choices, 3 if staged else 6))


def timer(torch: Any, shape: Shape) -> Callable[[Any], float]:
    """A tenth of the benchmark's time for each kernel: a few replays of one graph, and no peer."""
    m, n, k = shape
    copies = min(96, math.ceil(ROTATION_BYTES / (2 * (m * k + n * k + m * n))))
    sizes = (m, k), (n, k), (m, n)
    sets = [
        [(torch.randn(x, device="cuda") * k**-0.25).half() for x in sizes] for _ in range(copies)
    ]
    calls, stream = sets * math.ceil(12 / copies), torch.cuda.Stream()
    a, bt, out = sets[0]
    wanted = a @ bt.T

    def microseconds(rung: Any) -> float:
        gpulab.gemm(a, bt.T, out=out.fill_(math.nan), kernel=rung)
        torch.testing.assert_close(out, wanted, rtol=0, atol=0.02)
        graph, events = torch.cuda.CUDAGraph(), [torch.cuda.Event(True) for _ in range(5)]
        with torch.cuda.stream(stream):
            graph.capture_begin()
            for left, right, result in calls:
                gpulab.gemm(left, right.T, out=result, kernel=rung)
            graph.capture_end()
            for event in events:
                graph.replay()
                event.record()
        stream.synchronize()
        gaps = map(torch.cuda.Event.elapsed_time, events, events[1:])
        return float(statistics.median(gaps) * 1000 / len(calls))

    return microseconds


def sweep(path: Path, each: int) -> None:
    """Write a line for each shape: the shape, and each choice with its time."""
    drawn = chain(shapes(SEED, each), shapes(SEED, each // 3, unaligned=True))
    jobs = {shape: list(candidates(shape)) for _, shape in drawn}
    works = (work(*shape, rung, dtype="float16") for shape in jobs for _, rung in jobs[shape])
    precompile((launch for one in works for launch in one.launches(H200)), H200.target)
    with path.open("x", encoding="utf-8") as file:
        for shape, rungs in jobs.items():
            time = timer(import_torch(), shape)
            print(
                json.dumps([shape, [(c, time(rung)) for c, rung in rungs]]), file=file, flush=True
            )


def read(path: Path) -> Sweep:
    lines = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [
        (problem(shape), {Choice(*c)._replace(cluster=tuple(c[5])): time for c, time in timed})
        for shape, timed in lines
    ]


def errors(swept: Sweep) -> Iterator[float]:
    """Each choice's error, and what each shape loses by the choices that the model likes best."""
    for p, times in swept:
        measured = np.log(list(times.values()))
        modelled = np.log([tuning.nanoseconds(p, choice) / 1000 for choice in times])
        wrong, loss = modelled - measured, measured - measured.min()
        # Slow choices count for little, and so does an error that all of a shape's choices share.
        weights = np.exp(-3 * loss)
        yield from np.sqrt(weights) * (wrong - 0.7 * np.average(wrong, weights=weights))
        yield 4 * np.average(loss, weights=np.exp((modelled.min() - modelled) / 0.03))


def judged(swept: Sweep) -> str:
    shares = [
        min(times.values()) / times[min(times, key=lambda choice: tuning.nanoseconds(p, choice))]
        for p, times in swept
    ]
    return f"{statistics.geometric_mean(shares):.3f} of the best swept, at worst {min(shares):.2f}"


def fit(path: Path) -> None:
    from scipy.optimize import least_squares

    swept = read(path)
    names = [name for name, value in vars(tuning).items() if type(value) is float]
    start = np.log([vars(tuning)[name] for name in names])
    print(f"# Today's constants pick {judged(swept)}.")

    def residuals(logarithms: np.ndarray) -> list[float]:
        vars(tuning).update(zip(names, np.exp(logarithms).tolist(), strict=True))
        return [*errors(swept), *0.05 * (logarithms - start)]  # holds what the sweep leaves open

    residuals(least_squares(residuals, start, max_nfev=20).x)
    print(*(f"{name} = {float(f'{vars(tuning)[name]:.3g}')}" for name in names), sep="\n")
    print(f"# These pick {judged(swept)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("step", choices=["sweep", "fit"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--each", type=int, default=40, help="shapes of each kind to sweep")
    arguments = parser.parse_args()
    if arguments.step == "sweep":
        sweep(arguments.file, arguments.each)
    else:
        fit(arguments.file)

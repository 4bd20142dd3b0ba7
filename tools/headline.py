"""Rewrite the README's table of headline figures from data/: python -m tools.headline"""

from pathlib import Path
from statistics import geometric_mean

from gpulab import bench
from gpulab.bench import text

README = Path(__file__).parents[1] / "README.md"
START, END = "<!-- headline figures -->", "<!-- end of headline figures -->"

HEADLINES = {
    ("fp32", "best 4096x4096x4096"): "FP32 GEMM, 4096³",
    ("fp16", "best 4096x4096x4096"): "FP16 GEMM, 4096³",
    ("fp16", "best 8192x8192x8192"): "FP16 GEMM, 8192³",
    ("bf16", "best 8192x8192x8192"): "BF16 GEMM, 8192³",
    ("fp16", "bias and GELU 8192x8192x1024"): "FP16 GEMM with bias and GELU, 8192×8192×1024",
    ("attention", "best 4x16x4096x128"): "Attention, FP16, length 4096, head 128",
    ("softmax", "best bfloat16 16384x4096"): "Softmax, 16384×4096 bfloat16",
    ("transpose", "best 8192x8192"): "Transpose, 8192² float32",
    ("gather", "best 20001x1023"): "Gather from a 20001×1023 table",
}
SHAPE_SUITES = {
    "FP16": "shapes_fp16",
    "BF16": "shapes_bf16",
    "FP32": "shapes_fp32",
    "FP16, random multiples of 8": "random_shapes",
    "FP16, random sizes that need not be multiples of 8": "unaligned_shapes",
}
CAP = 1.1  # so that one shape on which cuBLAS is slow cannot hide several on which we are


def table(figures: dict[str, bench.Figure]) -> str:
    cards = " and ".join(dict.fromkeys(figure.machine.card for figure in figures.values()))
    lines = [f"| On an {cards} | Time | Rate | Speed, in the same run |", "|---|--:|--:|---|"]
    for title, figure in figures.items():
        cells = [
            title + " (stale)" * figure.stale,
            text.duration(figure.seconds),
            text.rate(figure),
        ]
        lines.append(f"| {' | '.join(cells)} | {figure.ratio:.2f} × {figure.peer} |")
    return "\n".join(lines)


def shapes_table(suites: dict[str, list[bench.Figure]]) -> str:
    lines = [
        "| GEMM on models' shapes, against cuBLAS | Geometric mean | Worst shape |",
        "|---|--:|---|",
    ]
    for title, figures in suites.items():
        ratios = {figure.name: figure.ratio for figure in figures if figure.ratio}
        mean = geometric_mean(min(ratio, CAP) for ratio in ratios.values())
        worst = min(ratios, key=ratios.__getitem__)
        label = f"{title}, {len(ratios)} shapes" + " (stale)" * any(f.stale for f in figures)
        shape = worst.split()[-1].replace("x", "×")
        lines.append(f"| {label} | {mean:.2f} × | {ratios[worst]:.2f} × at {shape} |")
    return "\n".join([*lines, "", f"No shape counts for more than {CAP} × in a mean."])


def current() -> str:
    single = table({title: bench.figures(*name)[0] for name, title in HEADLINES.items()})
    suites = {title: list(bench.figures(suite)) for title, suite in SHAPE_SUITES.items()}
    return f"{single}\n\n{shapes_table(suites)}"


def with_table(readme: str, table: str) -> str:
    before, _, rest = readme.partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"the README needs the line {START} and, after it, {END}")
    return f"{before}{START}\n{table}\n{END}{after}"


if __name__ == "__main__":
    updated = with_table(README.read_text(encoding="utf-8"), current())
    README.write_text(updated, encoding="utf-8", newline="\n")

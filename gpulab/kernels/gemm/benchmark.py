"""The GEMM ladders against cuBLAS, with TF32 off. Shapes are MxNxK."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from gpulab.core import dtypes
from gpulab.core.hardware import Device
from gpulab.kernels.gemm import RUNGS
from gpulab.kernels.gemm.operation import GemmProblem, GemmRung, gemm
from gpulab.runtime.work import Entry, Operand, Peer, Work

Shape = tuple[int, int, int]

# Float32's is tight enough to catch TF32. The others allow for rounding the result twice.
_GEMM_TOLERANCE = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 1.6e-2}
_FP32_TARGETS = {
    (4096, 4096, 4096): 0.95,
    (8192, 8192, 8192): 0.95,
    (4000, 3000, 2000): 0.80,
    (4095, 4097, 4093): 0.80,
}
_FP16_TARGETS = {
    (4096, 4096, 4096): 1.03,
    (8192, 8192, 8192): 1.03,
    (2048, 2048, 2048): 0.85,
    (4000, 3000, 2000): 0.85,
}

# Products from public models. M counts tokens, except where K does.
SHAPES: dict[str, dict[Shape, str]] = {
    "square": {(side, side, side): "" for side in (256, 512, 768, 1024, 1536, 2048, 2560)},
    "decode": {
        (1, 4096, 4096): "Llama 3 8B, attention output",
        (1, 14336, 4096): "Llama 3 8B, MLP up",
        (4, 9216, 3072): "Phi-3 mini, QKV",
        (8, 4096, 14336): "Llama 3 8B, MLP down",
        (16, 6144, 4096): "Llama 3 8B, QKV",
        (32, 18944, 3584): "Qwen2 7B, MLP up",
        (64, 3584, 18944): "Qwen2 7B, MLP down",
        (100, 5120, 13824): "Llama 2 13B, MLP down",
        (128, 4096, 4096): "Llama 3 8B, attention output",
    },
    "prefill": {
        (300, 4096, 4096): "Llama 3 8B, attention output",
        (512, 14336, 4096): "Llama 3 8B, MLP up",
        (1000, 6144, 4096): "Llama 3 8B, QKV",
        (2048, 3584, 18944): "Qwen2 7B, MLP down",
        (16384, 3072, 768): "BERT base, MLP up",
    },
    "deep": {  # K counts tokens
        (64, 64, 65536): "linear attention's state, head of 64",
        (128, 128, 16384): "linear attention's state, head of 128",
        (256, 256, 32768): "linear attention's state, head of 256",
        (768, 768, 16384): "BERT base, a weight's gradient",
    },
    "shallow": {
        (4096, 4096, 128): "attention scores, head of 128",
        (8192, 4096, 16): "Llama 3 8B, LoRA of rank 16",
    },
    "odd": {
        (197, 2304, 768): "ViT-B/16, QKV",
        (256, 1024, 588): "ViT-L/14, patch embedding",
        (1024, 50257, 768): "GPT-2, logits",
        (1500, 1280, 1280): "Whisper large, attention output",
    },
}


def work(
    m: int,
    n: int,
    k: int,
    kernel: Any = None,
    *,
    dtype: Any = None,
    b_order: Literal["C", "F"] | None = None,
    bias_and_gelu: bool = False,
    replayed: bool = False,
) -> Work:
    """A is row-major. So is B for float32; otherwise it is column-major unless `b_order` is "C".

    `dtype` is by default that of the rung in `kernel`, or else float32.
    """
    dtype = dtypes.named(dtype or getattr(kernel, "dtype", "float32")).name
    b_order = b_order or ("C" if dtype == "float32" else "F")
    scale = k**-0.25  # gives products of about 1, where GELU is curved
    inputs = [Operand((m, k), dtype, scale=scale), Operand((k, n), dtype, b_order, scale)]
    if bias_and_gelu:
        inputs.append(Operand((n,), dtype))

    def options(*rest: Any) -> dict[str, Any]:
        epilogue = {"bias": rest[0], "activation": "gelu"} if bias_and_gelu else {}
        return {"out": rest[-1], "kernel": kernel, **epilogue}

    return Work(
        inputs=tuple(inputs),
        output=Operand((m, n), dtype),
        plan=lambda device, a, b, *rest: GemmProblem.launches(
            a, b, device=device, **options(*rest)
        ),
        call=lambda a, b, *rest: gemm(a, b, **options(*rest)),
        expected=_addmm_then_gelu if bias_and_gelu else lambda torch, a, b: a @ b,
        peer=Peer("cuBLASLt, fused", _fused) if bias_and_gelu else _CUBLAS,
        tolerance=_GEMM_TOLERANCE[dtype],
        flops=2 * m * n * k,
        replayed=replayed,
    )


def _addmm_then_gelu(torch: Any, a: Any, b: Any, bias: Any) -> Any:
    return torch.nn.functional.gelu(torch.addmm(bias, a, b), approximate="tanh")


def _fused(torch: Any, a: Any, b: Any, bias: Any, out: Any) -> Any:
    return torch._addmm_activation(bias, a, b, use_gelu=True, out=out)


_CUBLAS = Peer("cuBLAS", lambda torch, a, b, out: torch.mm(a, b, out=out))


def rungs(dtype: str, device: Device) -> list[GemmRung]:
    supports = device.architecture.supports
    return [rung for rung in RUNGS if np.dtype(rung.dtype) == dtype and supports(rung.arch)]


def named(label: str, shape: Shape, kernel: Any = None, **options: Any) -> tuple[str, Any]:
    """A case's name and work."""
    return f"{label} {'x'.join(map(str, shape))}", work(*shape, kernel, **options)


def ladder(dtype: str, device: Device, counted: Shape, awkward: Shape) -> Iterator[Entry]:
    for rung in rungs(dtype, device):
        yield Entry("timed", *named(rung.name, (4096, 4096, 4096), rung.name, dtype=dtype))
        # The rung itself, not its name: that keeps the tile sizes that the chapters describe.
        yield Entry("profiled", *named(rung.name, counted, rung))
        yield Entry("sanitized", *named(rung.name, awkward, rung))
    yield Entry("sanitized", *named("best", awkward, dtype=dtype))
    yield Entry("sanitized", *named("bias and GELU", awkward, dtype=dtype, bias_and_gelu=True))


def fp32(device: Device) -> Iterator[Entry]:
    for shape, target in _FP32_TARGETS.items():
        yield Entry("timed", *named("best", shape), target)
    yield Entry("timed", *named("split_k", (128, 128, 65536), "split_k"), 0.80)
    yield Entry("timed", *named("best", (128, 128, 65536)), 0.80)
    yield from ladder("float32", device, counted=(256, 256, 64), awkward=(131, 263, 101))


def fp16(device: Device) -> Iterator[Entry]:
    for shape, target in _FP16_TARGETS.items():
        yield Entry("timed", *named("best", shape, dtype="float16"), target)
    yield Entry(
        "timed", *named("row-major B", (4096, 4096, 4096), dtype="float16", b_order="C"), 0.90
    )
    half_sectors = (1000, 1000, 1000), (2600, 2600, 2600), (333, 3000, 5000)
    decode = (1, 4096, 4097), (12, 4096, 4097), (16, 8000, 5004), (64, 4500, 18002)
    for shape in (*half_sectors, *decode):
        yield Entry("timed", *named("unaligned", shape, dtype="float16", replayed=True), 0.80)
    fused = named("bias and GELU", (8192, 8192, 1024), dtype="float16", bias_and_gelu=True)
    yield Entry("timed", *fused, 1.0)
    for entry in ladder("float16", device, counted=(256, 256, 256), awkward=(131, 263, 421)):
        if entry.kind == "timed" and entry.name.startswith("multistage "):
            entry = entry._replace(target=0.60)
        yield entry


def bf16(device: Device) -> Iterator[Entry]:
    if device.architecture.supports("sm_80"):
        for side in 4096, 8192:
            yield Entry("timed", *named("best", (side, side, side), dtype="bfloat16"), 1.03)
        yield Entry("sanitized", *named("best", (131, 263, 421), dtype="bfloat16"))


def shapes(dtype: str, device: Device) -> Iterator[Entry]:
    """Each of `SHAPES` as a model runs it: B is column-major, and launches come from a graph."""
    if dtype == "bfloat16" and not device.architecture.supports("sm_80"):
        return
    for kind, of_kind in SHAPES.items():
        for shape in of_kind:
            case = named(kind, shape, dtype=dtype, b_order="F", replayed=True)
            yield Entry("timed", *case, 0.75 if dtype == "float32" else 0.80)


SUITES = {
    "fp32": fp32,
    "fp16": fp16,
    "bf16": bf16,
    "shapes_fp32": partial(shapes, "float32"),
    "shapes_fp16": partial(shapes, "float16"),
    "shapes_bf16": partial(shapes, "bfloat16"),
}

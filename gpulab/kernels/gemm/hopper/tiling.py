"""What the Hopper kernels share on the host: the tile's shape, the tensor maps and the launch.

A step along K is 64 elements deep, which gives the 128-byte rows that the swizzle and `wgmma`
want. Each warpgroup that multiplies takes 64 rows of the block tile. 64 × 64 elements are a panel.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gpulab import float16
from gpulab.core.hardware import LINE_BYTES, SECTOR_BYTES, architecture
from gpulab.core.tensor import Tensor, ceil_div
from gpulab.isa import TensorMap
from gpulab.isa.warpgroup_mma import PANEL, PANEL_BYTES, WARPGROUP
from gpulab.kernels.gemm.hopper import tuning
from gpulab.kernels.gemm.operation import GemmProblem, HalfGemmRung
from gpulab.kernels.gemm.sizes import VECTOR_BYTES
from gpulab.runtime.packing import runs_down_columns

VECTOR = VECTOR_BYTES // 2  # 16-bit elements in a vector
SECTOR = SECTOR_BYTES // 2
BUFFERS = 2  # panels in which each consumer stages its results
BARRIER_BYTES = 1024  # set aside for the barriers, which the next array's alignment pads to this


@dataclass(frozen=True, kw_only=True)
class Tiling(HalfGemmRung):
    """Blocks compute tiles of `block_m` × `block_n` through a ring of `stages` buffers."""

    arch = "sm_90a"
    # The launch sets these from the operands. K runs down a column-major A and a row-major B.
    transpose_a: bool = field(default=False, repr=False)
    transpose_b: bool = field(default=False, repr=False)
    element: Any = field(default=float16, repr=False)
    realign: bool = field(default=False, repr=False)  # copy the smaller operand to aligned rows
    if TYPE_CHECKING:  # each kernel's own class gives the sizes
        block_m: int
        block_n: int
        stages: int

    evict_b_first = plain_stores = False
    cluster_m = cluster_n = property(lambda t: 1)  # a cluster's blocks, down and across
    cluster = property(lambda t: t.cluster_m * t.cluster_n)
    widths = range(PANEL, 257, 16)
    consumers = property(lambda t: t.block_m // PANEL)
    threads = property(lambda t: (1 + t.consumers) * WARPGROUP)
    # Three warpgroups start with 168 registers a thread: 3 × 168 = 40 + 2 × 232. Two have plenty.
    producer_registers, consumer_registers = 40, property(lambda t: 232 if t.consumers > 1 else 256)
    panels_n = property(lambda t: ceil_div(t.block_n, PANEL))
    # A stage's rows of 64 elements. A TMA box brings one block's share, or a transposed panel.
    rows_a = property(lambda t: t.block_m)
    rows_b = property(lambda t: t.panels_n * PANEL if t.transpose_b else t.block_n)
    box_a = property(lambda t: PANEL if t.transpose_a else t.block_m // t.cluster_n)
    box_b = property(lambda t: PANEL if t.transpose_b else t.block_n // t.cluster_m)
    stage_bytes = property(lambda t: (t.rows_a + t.rows_b) * PANEL * 2)
    staging_bytes = property(lambda t: t.consumers * BUFFERS * PANEL_BYTES)

    @property
    def max_stages(self) -> int:
        free = architecture(self.arch).shared_per_block - self.staging_bytes - BARRIER_BYTES
        return free // self.stage_bytes

    def check(self) -> None:
        if self.block_m not in (64, 128):
            raise ValueError(f"block_m must be 64 or 128, not {self.block_m}")
        if self.block_n not in self.widths:
            allowed = f"a multiple of {self.widths.step} from {self.widths.start} to 256"
            raise ValueError(f"block_n must be {allowed}, not {self.block_n}")
        if self.stages < 2:
            raise ValueError("stages must be at least 2: one is multiplied while another is loaded")
        if self.stages > self.max_stages:
            raise ValueError(
                f"{self.name} cannot fit: with block_n = {self.block_n}, a block's shared memory "
                f"holds {self.max_stages} stages, not {self.stages}"
            )

    def sized(self, a: Tensor, b: Tensor, **sizes: Any) -> Any:
        """This kernel with these sizes, and as many stages as fit for operands laid out so."""
        layouts = {"transpose_a": runs_down_columns(a), "transpose_b": runs_down_columns(b.T)}
        tile = self(**sizes, **layouts, stages=2)
        return tile(stages=min(tile.max_stages, 16))

    def tuned(self, p: GemmProblem) -> "Tiling":
        return self.configured(p, tuning.fastest(p, self.choices(p)))

    def choices(self, p: GemmProblem) -> Iterator[tuning.Choice]:
        return tuning.staged_choices()

    def configured(self, p: GemmProblem, choice: tuning.Choice) -> "Tiling":
        tile = self.sized(p.a, p.b, block_m=choice.block_m, block_n=choice.block_n)
        return tile(realign=choice.realign)

    def for_operands(self, p: GemmProblem, a: Tensor, b: Tensor) -> tuple[Any, list[TensorMap]]:
        """The tile to compile for `a @ b`, and their tensor maps."""
        turned = runs_down_columns(a), runs_down_columns(b.T)
        layouts = {"transpose_a": turned[0], "transpose_b": turned[1]}
        tile = self(**layouts, element=a.dtype.type, realign=False)  # the kernel is the same
        # TMA clips at the edges by itself, but every row must start on a 16-byte boundary.
        stored = a.T if turned[0] else a, b if turned[1] else b.T
        aligns = [VECTOR_BYTES, VECTOR_BYTES]
        if self.realign:
            aligns[a.size > b.size] = LINE_BYTES
        rows = [p.packed(x, align=n, pitched=True) for x, n in zip(stored, aligns, strict=True)]
        boxes = (tile.box_a, PANEL), (tile.box_b, PANEL)
        return tile, [TensorMap(x, box, swizzle=128) for x, box in zip(rows, boxes, strict=True)]

    def launch_tiles(self, p: GemmProblem, build: Any, grid: Any) -> None:
        tile, maps = self.for_operands(p, p.a, p.b)
        d: Tensor | TensorMap = p.d
        if not self.plain_stores:
            # TMA stores 16 bytes at a time, so D's rows must end on such a boundary too.
            staged = p.staged(p.d, multiple=(1, VECTOR), align=VECTOR_BYTES, pitched=True)
            d = TensorMap(staged, (PANEL, PANEL), swizzle=128)
        p.launch(build(tile, p.epilogue), grid, self.threads, *maps, d, p.terms(), p.m, p.n, p.k)

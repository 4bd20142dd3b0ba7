"""out[i, :] = table[rows[i], :], with the same work divided among threads in four ways."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gpulab import Array, cuda, int64, isa, uint32, unroll
from gpulab.core.kernel import Kernel
from gpulab.core.tensor import Tensor, ceil_div
from gpulab.kernels.gather.operation import GatherProblem, GatherRung
from gpulab.runtime.packing import widest_access

VECTOR = 4  # words in the widest access


@cuda.jit(device=True)
def clipped(row: int, table: Array) -> Any:
    """The nearest row that the table has. A kernel cannot trust an index that it read."""
    return min(max(int64(row), 0), table.shape[0] - 1)


@cuda.jit
def gather_row_per_thread(table: Array, rows: Array, out: Array) -> None:
    i = cuda.grid(1)
    if i < rows.size:
        row = clipped(rows[i], table)
        # Each thread walks through memory in order, but its neighbours are in other rows.
        for col in range(table.shape[1]):
            out[i, col] = table[row, col]


@cuda.jit
def gather_flat(table: Array, rows: Array, out: Array) -> None:
    # The block has the same rows as before, but takes them as one long run of elements.
    width = table.shape[1]
    first = cuda.blockIdx.x * cuda.blockDim.x
    count = min(cuda.blockDim.x, rows.size - first)
    for element in range(cuda.threadIdx.x, count * width, cuda.blockDim.x):
        i, col = first + element // width, element % width
        row = clipped(rows[i], table)
        out[i, col] = table[row, col]


@cache
def build_batched(lanes: int, per_thread: int, dtype: Any) -> Kernel:
    @cuda.jit
    def gather_batched(table: Array, rows: Array, out: Array) -> None:
        # `lanes` neighbouring threads share a row, so nobody has to divide by the width.
        i = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
        if i >= rows.size:
            return
        row, width = clipped(rows[i], table), table.shape[1]
        batch = cuda.local.array(per_thread, dtype)
        for col in range(uint32(cuda.threadIdx.x), width, lanes * per_thread):
            # A store waits for its value, so ask for the whole batch before storing any of it.
            for j in unroll(per_thread):
                if col + j * lanes < width:
                    batch[j] = table[row, col + j * lanes]
            for j in unroll(per_thread):
                if col + j * lanes < width:
                    out[i, col + j * lanes] = batch[j]

    return gather_batched


@cache
def build_vectorized(lanes: int, per_thread: int) -> Kernel:
    @cuda.jit
    def gather_vectorized(table: Array, rows: Array, out: Array) -> None:
        i = cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y
        if i >= rows.size:
            return
        row, width = clipped(rows[i], table), table.shape[1]
        batch = cuda.local.array((per_thread, VECTOR), uint32, alignment=16)
        # The grid finishes one strip of columns before the next, so the strip may stay in L2.
        first = (cuda.blockIdx.y * lanes * per_thread + cuda.threadIdx.x) * VECTOR
        for j in unroll(per_thread):
            col = first + j * lanes * VECTOR
            if col < width:
                isa.copy_vector(batch, (j, 0), table, (row, col), VECTOR)
        for j in unroll(per_thread):
            col = first + j * lanes * VECTOR
            if col < width:
                isa.copy_vector(out, (i, col), batch, (j, 0), VECTOR)

    return gather_vectorized


@dataclass(frozen=True)
class RowPerThread(GatherRung):
    """Each thread copies one whole row."""

    name = "row_per_thread"
    threads: int = 256

    def plan(self, p: GatherProblem) -> None:
        blocks = ceil_div(p.rows.size, self.threads)
        p.launch(gather_row_per_thread, blocks, self.threads, p.table, p.rows, p.out)


@dataclass(frozen=True)
class Flat(GatherRung):
    """Neighbouring threads copy neighbouring elements."""

    name = "flat"
    threads: int = 256

    def plan(self, p: GatherProblem) -> None:
        blocks = ceil_div(p.rows.size, self.threads)
        p.launch(gather_flat, blocks, self.threads, p.table, p.rows, p.out)


@dataclass(frozen=True)
class Batched(GatherRung):
    """A group of lanes for each row, with several loads in flight in each lane."""

    name = "batched"
    threads: int = 256
    lanes: int = 64
    per_thread: int = 8

    def check(self) -> None:
        if self.threads % self.lanes:
            raise ValueError(f"lanes={self.lanes} does not divide threads={self.threads}")

    def tuned(self, p: GatherProblem) -> GatherRung:
        """Fewer lanes and a smaller batch for short rows, which would leave most of them idle."""
        width = 1 << (p.table.shape[1] - 1).bit_length()
        lanes = min(self.lanes, max(width // self.per_thread, min(width, 8)))
        return self(lanes=lanes, per_thread=min(self.per_thread, width // lanes))

    def plan(self, p: GatherProblem) -> None:
        element: Any = p.table.dtype.type
        kernel = build_batched(self.lanes, self.per_thread, element)
        block = (self.lanes, self.threads // self.lanes)
        p.launch(kernel, ceil_div(p.rows.size, block[1]), block, p.table, p.rows, p.out)


def _is_whole_vectors(matrix: Tensor) -> bool:
    return widest_access(matrix) == 16


@dataclass(frozen=True)
class Vectorized(Batched):
    """16 bytes in each load, whatever the element's size, and a strip at a time."""

    name = "vectorized"
    lanes: int = 16
    per_thread: int = 2

    def suits(self, p: GatherProblem) -> bool:
        row_bytes = p.table.shape[1] * p.table.itemsize
        strips = ceil_div(row_bytes, self.lanes * self.per_thread * 16)
        fits = strips <= p.device.architecture.grid_limits[1]
        return fits and _is_whole_vectors(p.table) and _is_whole_vectors(p.out)

    def tuned(self, p: GatherProblem) -> GatherRung:
        vectors = 1 << (p.table.shape[1] * p.table.itemsize // 16 - 1).bit_length()
        return self(lanes=min(self.lanes, max(vectors // self.per_thread, 2)))

    def plan(self, p: GatherProblem) -> None:
        if not self.suits(p):
            return batched.tuned(p).plan(p)
        table, out = p.table.view(uint32), p.out.view(uint32)
        block = (self.lanes, self.threads // self.lanes)
        strips = ceil_div(table.shape[1], self.lanes * self.per_thread * VECTOR)
        kernel = build_vectorized(self.lanes, self.per_thread)
        p.launch(kernel, (ceil_div(p.rows.size, block[1]), strips), block, table, p.rows, out)


row_per_thread = RowPerThread()
flat = Flat()
batched = Batched()
vectorized = Vectorized()

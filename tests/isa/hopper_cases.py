"""Small kernels around each Hopper instruction, whose outputs are recorded on a GPU."""

import functools

import numpy as np

from gpulab import cuda, float16, float32, int32, isa, uint64, unroll
from gpulab.isa import TensorMap
from gpulab.runtime.launch import Launch
from tests.isa.recording import Case


def halves(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype(float16)


def load_box(dtype, box, swizzle, corner):
    """Shared memory as TMA leaves it, for a box that hangs over the matrix's edges."""
    size, nbytes = box[0] * box[1], box[0] * box[1] * np.dtype(dtype).itemsize

    @cuda.jit
    def kernel(matrix, row, col, out):
        tile = cuda.shared.array(size, dtype, alignment=1024)
        full = cuda.shared.array(1, uint64)
        if cuda.threadIdx.x == 0:
            isa.mbarrier_init(full, 0, 1)
            isa.mbarrier_arrive_expect(full, 0, nbytes)
            isa.tma_load(tile, matrix, row, col, full, 0)
        cuda.syncthreads()
        isa.mbarrier_wait(full, 0, 0)
        for i in range(cuda.threadIdx.x, size, 32):
            out[i] = tile[i]

    matrix = TensorMap(halves(21, 72).astype(dtype), box, swizzle)
    return Case(Launch(kernel, 1, 32, (matrix, *corner, np.full(size, 7, dtype))))


@cuda.jit
def store_kernel(values, matrix, row, col):
    tile = cuda.shared.array(16 * 64, float16, alignment=1024)
    for i in range(cuda.threadIdx.x, 16 * 64, 64):
        tile[i] = values[i]
    isa.fence_proxy_async()
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        isa.tma_store(matrix, row, col, tile)
        isa.tma_store_commit()
        isa.tma_store_wait(0, written=True)


def store_box(swizzle):
    matrix = TensorMap(np.zeros((21, 72), float16), (16, 64), swizzle)
    return Case(Launch(store_kernel, 1, 64, (halves(16 * 64), matrix, 9, 16)))


def multiply(n, transpose_a, transpose_b):
    """Two wgmma on tiles written by ordinary stores: the first overwrites and the second adds."""
    panels = -(-n // 64)

    @cuda.jit
    def kernel(a, b, out):
        tile_a = cuda.shared.array(4096, float16, alignment=1024)
        tile_b = cuda.shared.array(4096 * panels, float16, alignment=1024)
        totals = cuda.local.array(n // 2, float32)
        for i in range(cuda.threadIdx.x, 4096, 128):
            tile_a[i] = a[i]
        for i in range(cuda.threadIdx.x, 4096 * panels, 128):
            tile_b[i] = b[i]
        isa.fence_proxy_async()
        cuda.syncthreads()
        isa.wgmma_fence()
        isa.wgmma(totals, tile_a, tile_b, 48, n, False, transpose_a, transpose_b)
        isa.wgmma(totals, tile_a, tile_b, 16, n, transpose_a=transpose_a, transpose_b=transpose_b)
        isa.wgmma_commit()
        isa.wgmma_wait(0)
        for j in unroll(n // 2):
            out[cuda.threadIdx.x, j] = totals[j]

    args = halves(4096), halves(4096 * panels, seed=1), np.zeros((128, n // 2), float32)
    return Case(Launch(kernel, 1, 128, args), tolerance=1e-6)


@cuda.jit
def stmatrix_kernel(values, out):
    tile = cuda.shared.array((32, 16), float16, alignment=16)
    fragment = cuda.local.array(8, float32)
    thread = cuda.threadIdx.x
    for i in unroll(8):
        fragment[i] = values[thread, i]
    isa.stmatrix(tile, (thread // 32 * 16 + thread % 16, thread % 32 // 16 * 8), fragment)
    cuda.syncthreads()
    for j in range(8):
        out[thread // 2, thread % 2 * 8 + j] = tile[thread // 2, thread % 2 * 8 + j]


def store_fragments():
    values = np.random.RandomState(0).uniform(-1, 1, (64, 8)).astype(float32)
    values[0, :3] = 1e6, 1e-7, 1 + 2**-11  # overflow, a subnormal and a tie
    return Case(Launch(stmatrix_kernel, 1, 64, (values, np.zeros((32, 16), float16))))


@cuda.jit
def elected_kernel(matrix, leaders, out):
    """Each warp's leader loads its rows, and the warp stores them again as a rounded fragment."""
    loaded = cuda.shared.array((2, 32, 8), float32, alignment=128)
    tile = cuda.shared.array((32, 16), float16, alignment=16)
    full = cuda.shared.array(2, uint64)
    rounded = cuda.local.array(8, float16)
    thread, warp, lane = cuda.threadIdx.x, cuda.threadIdx.x // 32, cuda.threadIdx.x % 32
    if isa.elect_one():
        leaders[thread] = 1
        isa.mbarrier_init(full, warp, 1)
        isa.mbarrier_arrive_expect(full, warp, 32 * 8 * 4)
        isa.tma_load(loaded[warp], matrix, 32 * warp, 0, full, warp, evict_first=True)
    cuda.syncthreads()
    isa.mbarrier_wait(full, warp, 0)
    for i in unroll(0, 8, 2):
        isa.store_pair(rounded, i, loaded[warp, lane, i], loaded[warp, lane, i + 1])
    isa.stmatrix(tile, (warp * 16 + thread % 16, lane // 16 * 8), rounded)
    cuda.syncthreads()
    for j in range(8):
        out[thread // 2, thread % 2 * 8 + j] = tile[thread // 2, thread % 2 * 8 + j]


def elected():
    values, out = store_fragments().launch.args
    return Case(
        Launch(elected_kernel, 1, 64, (TensorMap(values, (32, 8)), np.zeros(64, int32), out))
    )


@cuda.jit(cluster=2)
def multicast_kernel(matrix, out):
    """Each block loads one box for both, once both have said that they are ready."""
    tiles = cuda.shared.array((2, 8, 32), float32, alignment=128)
    barriers = cuda.shared.array(2, uint64)
    rank, thread = isa.cluster_rank(), cuda.threadIdx.x
    if thread < 2:
        isa.mbarrier_init(barriers, thread, 1 + thread)
    isa.cluster_sync()
    if thread < 2:
        isa.mbarrier_arrive_remote(barriers, 1, thread)
    if thread == 0:
        isa.mbarrier_wait(barriers, 1, 0)
        isa.mbarrier_arrive_expect(barriers, 0, 2 * 8 * 32 * 4)
        isa.tma_multicast(tiles[rank], matrix, 8 * cuda.blockIdx.x, 0, barriers, 0, 0b11)
    isa.mbarrier_wait(barriers, 0, 0)
    for i in range(16):
        out[cuda.blockIdx.x, i, thread] = tiles[i // 8, i % 8, thread] + float32(rank)
    isa.cluster_sync()


def multicast():
    matrix = TensorMap(halves(32, 32).astype(float32), (8, 32), 0)
    return Case(Launch(multicast_kernel, 4, 32, (matrix, np.zeros((4, 16, 32), float32))))


@cuda.jit(launch_bounds=(384, 1))
def roles_kernel(out):
    """One warpgroup hands five rounds of values to two others, whose warps swap them."""
    box = cuda.shared.array(128, int32)
    swapped = cuda.shared.array((2, 128), int32)
    barriers = cuda.shared.array(2, uint64)
    group, thread = cuda.threadIdx.x // 128, cuda.threadIdx.x % 128
    if cuda.threadIdx.x < 2:
        isa.mbarrier_init(barriers, thread, 128 * (1 + thread))
    cuda.syncthreads()
    if group == 0:
        isa.setmaxnreg_dec(40)
        for phase in range(5):
            isa.mbarrier_wait(barriers, 1, phase - 1)
            box[thread] = 1000 * phase + thread
            isa.mbarrier_arrive(barriers, 0)
    else:
        isa.setmaxnreg_inc(232)
        for phase in range(5):
            isa.mbarrier_wait(barriers, 0, phase)
            swapped[group - 1, thread] = group * box[127 - thread]
            isa.named_barrier(group, 128)
            out[phase, group - 1, thread] = swapped[group - 1, thread ^ 96]
            isa.mbarrier_arrive(barriers, 1)


def roles():
    return Case(Launch(roles_kernel, 1, 384, (np.zeros((5, 2, 128), int32),)))


CASES = {
    "tma_load_plain": functools.partial(load_box, float32, (8, 12), 0, (-3, -4)),
    "tma_load_swizzle_32": functools.partial(load_box, float16, (16, 16), 32, (9, 64)),
    "tma_load_swizzle_64": functools.partial(load_box, float32, (16, 16), 64, (9, 60)),
    "tma_load_swizzle_128": functools.partial(load_box, float16, (16, 64), 128, (9, 16)),
    "tma_load_outside": functools.partial(load_box, float16, (16, 64), 128, (64, 0)),
    "tma_store_plain": functools.partial(store_box, 0),
    "tma_store_swizzle_128": functools.partial(store_box, 128),
    "tma_multicast": multicast,
    "wgmma_n24": functools.partial(multiply, 24, False, False),
    "wgmma_n256": functools.partial(multiply, 256, False, False),
    "wgmma_transposed_a": functools.partial(multiply, 64, True, False),
    "wgmma_transposed_b": functools.partial(multiply, 136, False, True),
    "stmatrix": store_fragments,
    "roles": roles,
    "elected": elected,
}

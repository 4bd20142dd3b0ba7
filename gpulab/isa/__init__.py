"""Instructions that Numba lacks, each with its PTX and its simulated meaning side by side."""

from gpulab.core.launch import TensorMap
from gpulab.isa.arithmetic import fast_exp2, store_pair
from gpulab.isa.async_copy import cp_async, cp_async_commit, cp_async_wait
from gpulab.isa.cluster import cluster_rank, cluster_sync
from gpulab.isa.dependent_launch import (
    follow_previous_kernel,
    prefetch_tensor_map,
    wait_for_previous_kernel,
)
from gpulab.isa.matrix import ldmatrix, mma_m16n8k8, mma_m16n8k16
from gpulab.isa.mbarrier import (
    mbarrier_arrive,
    mbarrier_arrive_expect,
    mbarrier_arrive_remote,
    mbarrier_init,
    mbarrier_wait,
)
from gpulab.isa.prefetch import prefetch
from gpulab.isa.roles import (
    elect_one,
    named_barrier,
    named_barrier_arrive,
    setmaxnreg_dec,
    setmaxnreg_inc,
)
from gpulab.isa.store_matrix import stmatrix
from gpulab.isa.tma import (
    fence_proxy_async,
    tma_load,
    tma_multicast,
    tma_store,
    tma_store_commit,
    tma_store_wait,
)
from gpulab.isa.vector import copy_vector, load_vector, store_vector
from gpulab.isa.warpgroup_mma import wgmma, wgmma_commit, wgmma_fence, wgmma_rs, wgmma_wait

__all__ = [
    "TensorMap",
    "cluster_rank",
    "cluster_sync",
    "copy_vector",
    "cp_async",
    "cp_async_commit",
    "cp_async_wait",
    "elect_one",
    "fast_exp2",
    "fence_proxy_async",
    "follow_previous_kernel",
    "ldmatrix",
    "load_vector",
    "mbarrier_arrive",
    "mbarrier_arrive_expect",
    "mbarrier_arrive_remote",
    "mbarrier_init",
    "mbarrier_wait",
    "mma_m16n8k8",
    "mma_m16n8k16",
    "named_barrier",
    "named_barrier_arrive",
    "prefetch",
    "prefetch_tensor_map",
    "setmaxnreg_dec",
    "setmaxnreg_inc",
    "stmatrix",
    "store_pair",
    "store_vector",
    "tma_load",
    "tma_multicast",
    "tma_store",
    "tma_store_commit",
    "tma_store_wait",
    "wait_for_previous_kernel",
    "wgmma",
    "wgmma_commit",
    "wgmma_fence",
    "wgmma_rs",
    "wgmma_wait",
]

"""The GEMM ladder, by family. A numbered file is one kernel; the other files are shared parts."""

from gpulab.kernels.gemm.fp32.k01_naive import naive
from gpulab.kernels.gemm.fp32.k02_coalesced import coalesced
from gpulab.kernels.gemm.fp32.k03_shared_tile import shared_tile
from gpulab.kernels.gemm.fp32.k04_register_tile import register_tile
from gpulab.kernels.gemm.fp32.k05_vectorized import vectorized
from gpulab.kernels.gemm.fp32.k06_warp_tile import warp_tile
from gpulab.kernels.gemm.fp32.k07_double_buffered import double_buffered
from gpulab.kernels.gemm.fp32.k08_async_tile import async_tile as async_tile
from gpulab.kernels.gemm.fp32.k09_sliced_k import sliced_k
from gpulab.kernels.gemm.fp32.k10_split_k import split_k
from gpulab.kernels.gemm.fp32.k11_serial_split_k import serial_split_k
from gpulab.kernels.gemm.fp32.k19_matvec import matvec
from gpulab.kernels.gemm.hopper.k14_tma_wgmma import tma_wgmma
from gpulab.kernels.gemm.hopper.k15_warp_specialized import warp_specialized
from gpulab.kernels.gemm.hopper.k16_persistent import persistent
from gpulab.kernels.gemm.hopper.k17_clustered import clustered
from gpulab.kernels.gemm.hopper.k18_skinny import skinny
from gpulab.kernels.gemm.mma.k12_tensor_core import tensor_core
from gpulab.kernels.gemm.mma.k13_multistage import multistage
from gpulab.kernels.gemm.mma.k20_mma_matvec import mma_matvec
from gpulab.kernels.gemm.operation import GemmRung

# Slowest first: `gpulab.gemm` takes the last one that suits the problem and the device.
RUNGS: tuple[GemmRung, ...] = (
    *(naive, coalesced, shared_tile, register_tile, vectorized, warp_tile, double_buffered),
    *(sliced_k, serial_split_k, split_k),
    *(tensor_core, multistage),
    *(tma_wgmma, warp_specialized, persistent, clustered),
)
# Beside the ladder: kernels for products with few rows or columns, preferred where they suit.
SPECIALISTS: tuple[GemmRung, ...] = (skinny, matvec, mma_matvec)

"""Kernels from 14 on, which use TMA and `wgmma`, and the helpers that the chapters show."""

from gpulab.kernels.gemm.hopper.epilogue import store_tile
from gpulab.kernels.gemm.hopper.k15_warp_specialized import consume
from gpulab.kernels.gemm.hopper.k16_persistent import consume_tiles, tile_corner
from gpulab.kernels.gemm.hopper.k17_clustered import release_to_both, share_stage
from gpulab.kernels.gemm.hopper.mainloop import load_stage, multiply_stage

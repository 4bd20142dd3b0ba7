"""The kernels that multiply with `mma.sync`, and the helpers that the chapters show."""

from gpulab.kernels.gemm.mma.k12_tensor_core import load_fragments
from gpulab.kernels.gemm.mma.k13_multistage import swizzled
from gpulab.kernels.gemm.mma.tiling import multiply

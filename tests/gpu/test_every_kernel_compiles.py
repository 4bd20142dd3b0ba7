import functools
import os

import pytest

from tests.gpu.book_kernels import book_kernels, written_kernels
from tests.sass.explained import assert_explained

catalogue = functools.cache(book_kernels)
USE_LOCAL_MEMORY = {
    f"pressure.{name}" for name in ("bin_sums", "power_sums_capped", "power_sums_in_shared")
} | {
    "query_per_thread.query_per_thread_attention"
}  # a query and an output of 128 are 256 registers


def allowed_spill(kernel):
    """One that caps its registers, to fit several blocks on an SM, may lose a few, but no array."""
    bounds = kernel.options.get("launch_bounds")
    return 48 if isinstance(bounds, tuple) and bounds[1] > 1 else 0


def worth_compiling(targets):
    """Compiling is slow, and the oldest, Hopper and the newest differ most."""
    if os.environ.get("GPULAB_THOROUGH"):
        return targets
    return [target for target in targets if target in (targets[0], "sm_90a", targets[-1])]


def test_every_kernel_has_an_example_launch():
    assert catalogue().keys() == written_kernels()


@pytest.mark.toolchain
@pytest.mark.parametrize("name", sorted(written_kernels()))
def test_it_compiles_into_registers_for_the_architectures_that_it_claims(name):
    launch, targets = catalogue()[name]
    for target in worth_compiling(targets):
        compiled = launch.compile(target)
        assert f".target {target}" in compiled.ptx
        assert compiled.cubin.startswith(b"\x7fELF") and compiled.registers > 0
        if name not in USE_LOCAL_MEMORY:
            assert compiled.stack_bytes <= allowed_spill(launch.kernel), compiled
    # Disassembly is slow: the GEMMs' opcodes differ most between their oldest and newest targets.
    explained = {targets[0], targets[-1]} if name.endswith("_gemm") else {"sm_90a"}
    assert_explained([launch.compile(target) for target in sorted(explained)])

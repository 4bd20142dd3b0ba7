"""Programmatic dependent launch: a kernel starts while the one before it is still finishing."""

from typing import Any

from gpulab.core.instruction import instruction
from gpulab.core.launch import TensorMap


@instruction()
def follow_previous_kernel() -> None:
    """Wait here for the kernel before this one in the stream, and let the next one start early.

    A kernel that has this call may itself start early, so every thread must make it before it
    touches global memory. Before Hopper, kernels never start early and it does nothing.
    """


@follow_previous_kernel.ptx
def _(asm: Any) -> None:
    asm("griddepcontrol.wait; griddepcontrol.launch_dependents;", memory=True)


@follow_previous_kernel.simulated
def _(lanes: Any) -> None:
    """The simulator runs one kernel at a time."""


@instruction()
def wait_for_previous_kernel() -> None:
    """`follow_previous_kernel`, but the next kernel does not start until this one ends."""


@wait_for_previous_kernel.ptx
def _(asm: Any) -> None:
    asm("griddepcontrol.wait;", memory=True)


@wait_for_previous_kernel.simulated
def _(lanes: Any) -> None:
    """The simulator runs one kernel at a time."""


@instruction(arch="sm_90")
def prefetch_tensor_map(matrix: TensorMap) -> None:
    """Bring a tensor map into TMA's cache, which otherwise happens during its first copy."""


@prefetch_tensor_map.ptx
def _(asm: Any, matrix: Any) -> None:
    asm("prefetch.tensormap [$0];", matrix)


@prefetch_tensor_map.simulated
def _(lanes: Any, matrix: Any) -> None:
    """It changes only the time."""

"""Runs a plan on the GPU. Arguments are packed once; a call only patches addresses and launches."""

import ctypes
import functools
import math
import threading
import weakref
from collections.abc import Sequence
from ctypes import c_int, c_uint32, c_uint64, c_void_p
from typing import Any

import numpy as np

from gpulab.core.launch import LaunchSpec, TensorMap, check_tensor_map
from gpulab.core.operands import LEGACY_STREAM, Located, as_tensor, locate
from gpulab.core.tensor import Tensor
from gpulab.errors import LaunchError
from gpulab.gpu import driver
from gpulab.gpu.arrays import context_of, workspace_allocator
from gpulab.gpu.compiled import Compiled
from gpulab.gpu.compiler import EARLY_START, GRID_BARRIER, TENSOR_MAP_BYTES, compile_kernel

# Numbers from cuda.h.
_MOST_THREADS, _STATIC_SHARED, _MOST_DYNAMIC_SHARED = 0, 1, 8
_ELEMENT_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}  # by size: a copy needs to know no more
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_PROMOTE_TO_128_BYTES = 2  # what L2 fetches at a miss
# A kernel whose PTX holds one of these is launched with that CUlaunchAttribute switched on.
_ATTRIBUTES = {GRID_BARRIER: (c_int * 18)(2, 0, 1), EARLY_START: (c_int * 18)(6, 0, 1)}


class _Configuration(ctypes.Structure):  # a CUlaunchConfig
    _fields_ = (
        ("sizes", c_uint32 * 7),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint32),
    )


@functools.cache
def _load(compiled: Compiled, context: driver.Context) -> tuple[Any, int, int]:
    """The function, and the most threads and dynamic shared bytes that its blocks may have."""
    module = driver.get(c_void_p, "cuModuleLoadData", compiled.cubin)
    function = driver.get(c_void_p, "cuModuleGetFunction", module, compiled.name.encode())
    threads, static = (
        driver.get(c_int, "cuFuncGetAttribute", attribute, function).value
        for attribute in (_MOST_THREADS, _STATIC_SHARED)
    )
    dynamic = context.device.architecture.shared_per_block - static
    if dynamic > 0:  # without this, a block gets only 48 KB
        driver.call("cuFuncSetAttribute", function, _MOST_DYNAMIC_SHARED, dynamic)
    return function, threads, dynamic


class _MapParameter:
    """A tensor map's 128 bytes, encoded again whenever its array moves."""

    def __init__(self, wanted: TensorMap) -> None:
        array, box, swizzle = wanted
        check_tensor_map(array, box, swizzle, array.alignment)
        self.array = array
        self.storage = ctypes.create_string_buffer(2 * TENSOR_MAP_BYTES)
        self.address = -(-ctypes.addressof(self.storage) // 64) * 64
        self.encoded_for = 0
        rank = array.ndim
        self.head = c_void_p(self.address), _ELEMENT_TYPES[array.itemsize], rank
        self.tail = (  # the driver lists axes from the contiguous one outwards
            (c_uint64 * rank)(*array.shape[::-1]),
            (c_uint64 * rank)(*array.strides[-2::-1]),
            (c_uint32 * rank)(*box[::-1]),
            (c_uint32 * rank)(*[1] * rank),
            *(0, _SWIZZLES[swizzle], _PROMOTE_TO_128_BYTES, 0),
        )

    def point_at(self, pointers: Sequence[int]) -> None:
        pointer = pointers[self.array.buffer] + self.array.offset
        if pointer != self.encoded_for:
            driver.call("cuTensorMapEncodeTiled", *self.head, c_void_p(pointer), *self.tail)
            self.encoded_for = pointer


class _Step:
    """One launch, ready for the driver."""

    def __init__(self, launch: LaunchSpec, context: driver.Context) -> None:
        compiled = compile_kernel(launch.kernel, *launch.args, arch=context.device.target)
        function, most_threads, most_shared = _load(compiled, context)
        grid, block = _three(launch.grid), _three(launch.block)
        if math.prod(block) > most_threads:
            raise LaunchError(
                f"{compiled.name} cannot fit: a block has {math.prod(block)} threads, but with "
                f"{compiled.registers} registers each and its launch bounds, {most_threads} at most"
            )
        if launch.shared_bytes > most_shared:
            raise LaunchError(
                f"{compiled.name} cannot fit: a block needs {launch.shared_bytes - most_shared} "
                f"bytes more shared memory than {context.device.name} has"
            )
        wanted = [ctypes.addressof(on) for text, on in _ATTRIBUTES.items() if text in compiled.ptx]
        sizes = *grid, *block, int(launch.shared_bytes)
        self.function = function
        self.configuration = _Configuration(sizes, 0, *((wanted[0], 1) if wanted else (0, 0)))

        parameters = _flatten(launch.args)
        self.words = (c_uint64 * len(parameters))()
        self.addresses = (c_void_p * len(parameters))()
        self.patches: list[tuple[int, int, int]] = []
        self.maps: list[_MapParameter] = []
        for slot, parameter in enumerate(parameters):
            self.addresses[slot] = ctypes.addressof(self.words) + 8 * slot
            if isinstance(parameter, TensorMap):
                self.maps.append(_MapParameter(parameter))
                self.addresses[slot] = self.maps[-1].address
            elif isinstance(parameter, Tensor):
                self.patches.append((slot, parameter.buffer, parameter.offset))
            else:
                self.words[slot] = int.from_bytes(np.asarray(parameter).tobytes(), "little")

    def run(self, pointers: Sequence[int], stream: int) -> None:
        for slot, buffer, offset in self.patches:
            self.words[slot] = pointers[buffer] + offset
        for parameter in self.maps:
            parameter.point_at(pointers)
        self.configuration.stream = stream
        configuration = ctypes.byref(self.configuration)
        driver.call("cuLaunchKernelEx", configuration, self.function, self.addresses, None)


def _three(size: Any) -> tuple[int, ...]:
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]


def _flatten(value: Any) -> list[Any]:
    """Numba's parameters for an argument. A tensor among them stands for its address."""
    if isinstance(value, TensorMap):
        return [value]
    if isinstance(value, tuple):
        return [parameter for item in value for parameter in _flatten(item)]
    if isinstance(value, Tensor):
        return [0, 0, value.size, value.itemsize, value, *value.shape, *value.strides]
    return [value.real, value.imag] if np.iscomplexobj(value) else [value]


class Program:
    """Every launch is compiled and checked here, before the first of them writes anything."""

    def __init__(
        self, launches: Sequence[LaunchSpec], workspaces: Sequence[Any], context: driver.Context
    ) -> None:
        self.steps = [_Step(launch, context) for launch in launches]
        self.workspaces = workspaces
        self.context = context
        self.lock = threading.Lock()  # the steps' packed arguments are shared between calls

    def run(self, operands: Sequence[Located | None], stream: int | None = None) -> None:
        """Queue the work on `stream`, or the first operand's, in order with every operand's own."""
        streams = [operand.stream or LEGACY_STREAM for operand in operands if operand]
        stream = stream or (streams[0] if streams else LEGACY_STREAM)
        others = set(streams) - {stream}
        for other in others:
            driver.order_streams(other, stream)
        pointers = [operand.pointer if operand else 0 for operand in operands]
        allocate, free = workspace_allocator(operands[0] if operands else None, self.context)
        try:
            for nbytes, zeroed in self.workspaces:
                pointers.append(allocate(max(nbytes, 1), stream))
                if zeroed:
                    driver.call("cuMemsetD8Async", pointers[-1], 0, nbytes, stream)
            with self.lock:
                for step in self.steps:
                    step.run(pointers, stream)
        finally:
            for workspace in pointers[len(operands) :]:
                free(workspace, stream)
        for other in others:
            driver.order_streams(stream, other)


@functools.lru_cache(maxsize=512)
def program_for(plan: Any, context: driver.Context) -> Program:
    return Program(plan.launches, plan.workspaces, context)


_prepared = weakref.WeakKeyDictionary[LaunchSpec, tuple[Program, list[Located]]]()


def run_launch(launch: LaunchSpec, stream: Any) -> None:
    """Launch on `stream`, or if that is 0, on the current stream of the arrays' library."""
    if launch not in _prepared:
        _prepared[launch] = _prepare(launch)
    program, operands = _prepared[launch]
    with program.context:
        program.run([locate("array", each.value) for each in operands], _stream_handle(stream))


def _prepare(launch: LaunchSpec) -> tuple[Program, list[Located]]:
    operands: list[Located] = []

    def to_tensor(array: Any) -> Tensor:
        name = f"array {len(operands) + 1} of {launch.kernel.__name__}"
        operands.append(locate(name, array))
        if operands[-1].place != "gpu":
            raise TypeError(f"{name} is not on the GPU: copy it there with cuda.to_device")
        return as_tensor(name, len(operands) - 1, operands[-1].layout)

    symbolic = launch.with_arrays(to_tensor)
    with context_of(operands) as context:
        return Program([symbolic], (), context), operands


def _stream_handle(stream: Any) -> int:
    """The driver's handle for a stream of Numba, CuPy or PyTorch."""
    for attribute in ("cuda_stream", "ptr", "handle", "value"):
        stream = getattr(stream, attribute, stream)
    return int(stream or 0)

"""Names of earlier releases, and where they are now. Downloaded chapters still import them."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A module that is gone, and the modules that now hold its names.
MODULES = {
    "_cli": "cli",
    "_instruction": "core.instruction",
    "bench.operations": "bench runtime.work",
    "bench.work": "runtime.work",
    "kernels.branching": "kernels.demos.branching",
    "kernels.elementwise": "kernels.demos.elementwise",
    "kernels.limits": "kernels.demos.limits",
    "kernels.packing": "runtime.packing",
    "kernels.patterns": "kernels.demos.patterns",
    "kernels.plan": "runtime.plan",
    "kernels.pointer_chase": "kernels.demos.pointer_chase",
    "kernels.pressure": "kernels.demos.pressure",
    "kernels.problems": "kernels.rung",
    "kernels.stream": "kernels.demos.stream",
    "models.architectures": "core.hardware",
    "models.occupancy": "core.occupancy",
}
for _family, _files in {
    "fp32": "naive coalesced shared_tile register_tile quads vectorized warp_tile double_buffered "
    "async_tile staging sliced_k split_k serial_split_k",
    "mma": "warp_mma tensor_core multistage",
    "hopper": "hopper_mainloop hopper_epilogue tma_wgmma warp_specialized persistent clustered",
}.items():
    for _file in _files.split():
        MODULES[f"kernels.gemm.{_file}"] = f"kernels.gemm.{_family} kernels.gemm"

# A module that remains, and the modules that some of its names went to.
SPLIT = {
    "kernels.gather": "kernels.gather.kernels",
    "kernels.transpose": "kernels.transpose.kernels",
}

# A name that changed, in a module of either table.
NAMES = {
    "kernels.gemm.async_tile.build": "kernels.gemm.fp32.k08_async_tile:build",
    "kernels.gemm.double_buffered.multiply": "kernels.gemm.fp32:mainloop",
    "kernels.gemm.persistent.tile_corner": "kernels.gemm.hopper.k16_persistent:numbered_corner",
    "kernels.gemm.quads.stash": "kernels.gemm.fp32:store_registers_to_shared",
    "kernels.gemm.warp_tile.first_patch": "kernels.gemm.fp32:thread_corner",
}

# An array that a released chapter looks up in a trace.
ARRAYS = {"totals": "accumulator"}


def find(module: str, name: str) -> Any:
    """Today's object for a name that `module` once had. A module may use it as `__getattr__`."""
    old = module.removeprefix("gpulab.")
    if f"{old}.{name}" in NAMES:
        return pkgutil.resolve_name(f"gpulab.{NAMES[f'{old}.{name}']}")
    for home in (MODULES | SPLIT)[old].split() if not name.startswith("__") else ():
        if name in (names := vars(importlib.import_module(f"gpulab.{home}"))):
            return names[name]
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _Package(ModuleType):
    """Importing `gemm.naive` binds a module to `naive` in `gemm`, which must stay the kernel."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self) or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


class _Importer:
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_ours = fullname.startswith("gpulab.") and fullname.removeprefix("gpulab.") in MODULES
        return ModuleSpec(fullname, self) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(find, module.__name__)
        sys.modules[module.__name__.rpartition(".")[0]].__class__ = _Package


def install() -> None:
    sys.meta_path.append(_Importer())

"""What import-linter's contracts in pyproject.toml leave out."""

import graphlib
import importlib
import subprocess
import sys

import numpy as np
import pytest

import gpulab
from gpulab import cuda, moved


def test_no_files_import_each_other_in_a_circle():
    grimp = pytest.importorskip("grimp")
    graph = grimp.build_graph("gpulab", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_importing_the_package_loads_little():
    script = "import sys, gpulab; print(sum(name.startswith('gpulab') for name in sys.modules))"
    assert int(subprocess.check_output([sys.executable, "-c", script])) <= 40


def test_every_public_name_loads_on_first_use():
    assert all(getattr(gpulab, name) is not None for name in gpulab.__all__)
    assert set(gpulab.__all__) <= set(dir(gpulab))
    assert not hasattr(gpulab, "no_such_name")


@pytest.mark.parametrize("old", moved.MODULES)
def test_a_released_module_still_imports(old):
    assert importlib.import_module(f"gpulab.{old}").__name__ == f"gpulab.{old}"
    for home in moved.MODULES[old].split():
        importlib.import_module(f"gpulab.{home}")


@pytest.mark.parametrize("old", moved.NAMES)
def test_a_released_name_still_resolves(old):
    module, _, name = old.rpartition(".")
    assert getattr(importlib.import_module(f"gpulab.{module}"), name) is not None


def test_the_released_tile_corner_takes_a_tiles_number():
    tile_corner = importlib.import_module("gpulab.kernels.gemm.persistent").tile_corner
    rung = importlib.import_module("gpulab.kernels.gemm").persistent(band=256)

    @cuda.jit
    def list_corners(corners):
        i = cuda.grid(1)
        corners[i, 0], corners[i, 1] = tile_corner(rung, 128, i, 300, 500)

    corners = np.zeros((6, 2), np.int64)
    gpulab.simulate(list_corners, 1, 6, corners)
    assert corners.tolist() == [[0, 0], [128, 0], [0, 256], [128, 256], [256, 0], [256, 256]]


def test_a_released_module_does_not_hide_the_kernel_of_its_name():
    from gpulab.kernels import gemm

    importlib.import_module("gpulab.kernels.gemm.clustered")
    assert gemm.clustered in gemm.RUNGS

"""Every barrier, wait, fence and commit of the Hopper rungs is needed: deleting it is reported."""

import re

import pytest

import gpulab
from gpulab.kernels.gemm import clustered, persistent, skinny, tma_wgmma, warp_specialized
from tests.hopper.test_rungs import random
from tests.sim.deletions import unnoticed

SYNCHRONISES = re.compile(r"\s*[\w.]*(sync|wait|barrier|fence|commit|release)\w*\(")
LAST_RELEASE = "release(tile, empty, stop - 1)"  # only a block with another tile to do needs it


@pytest.mark.parametrize(
    ("rung", "n", "survivors"),
    [
        (tma_wgmma(block_n=192), 8, []),
        (warp_specialized(block_n=192), 8, [LAST_RELEASE]),
        (persistent(block_n=64, sms=1), 136, []),
        (clustered(block_n=64, sms=2), 136, []),
        (skinny, 8, [LAST_RELEASE]),
        (skinny(paired=True), 8, []),
        (skinny(copy_width=4), 8, [LAST_RELEASE]),
    ],
    ids=["tma_wgmma", "warp_specialized", "persistent", "clustered", "skinny", "paired", "copies"],
)
def test_deleting_any_one_is_reported(rung, n, survivors):
    launch = rung(stages=2).launch(random(8, 136), random(136, n))
    lines = [line for line in launch.simulate().source if SYNCHRONISES.match(line.text)]
    lines = [line for line in lines if "previous_kernel" not in line.text]  # none is simulated
    if rung.name == "skinny":  # each version compiles the other's branches away
        absent = ("syncthreads()",) if rung.paired else ("cluster_sync()", "last_releases(")
        if rung.copy_width:  # the TMA producer's wait is the kernel's only one
            lines = [x for x in lines if x.function != "skinny_gemm" or "_wait(" not in x.text]
        lines = [line for line in lines if not any(text in line.text for text in absent)]
    assert len(lines) >= 8
    assert unnoticed(launch, lines) == survivors


@pytest.mark.parametrize(
    ("deleted", "array", "fix"),
    [
        ("mbarrier_wait(full", "tiles_a", "mbarrier_wait"),
        ("mbarrier_wait(empty", "tiles_a", "mbarrier_wait"),
        ("wgmma_wait(1)", "tiles_a", "wgmma_wait"),
        ("wgmma_wait(0)", "accumulator", "wgmma_wait"),
        ("fence_proxy_async()", "staging", "fence"),
        ("tma_store_commit()", "staging", "tma_store_wait"),
    ],
)
def test_the_race_names_its_array_and_its_cure(deleted, array, fix):
    launch = warp_specialized(block_n=192, stages=2).launch(random(8, 136), random(136, 8))
    with pytest.raises(gpulab.DataRace) as caught:
        launch.simulate(without=deleted)
    assert caught.value.array == array
    assert fix in caught.value.fix

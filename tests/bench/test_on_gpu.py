"""That the check before each timing can fail. No test here asserts a speed."""

from dataclasses import replace

import pytest

from gpulab import bench
from gpulab.bench.machine import this_gpu
from gpulab.bench.measure import measure
from gpulab.kernels.transpose.benchmark import work as transpose

pytestmark = pytest.mark.gpu
WORK = transpose(67, 67)


@pytest.fixture(autouse=True)
def _needs_pytorch():
    pytest.importorskip("torch")


def test_right_work_is_timed_beside_its_peer():
    results = measure(WORK, this_gpu())
    assert results["error"] == 0
    assert len(results["time"].samples) == len(results["peer_time"].samples) > 1


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"call": lambda a, out: out.copy_(a)}, "the kernel is wrong"),
        ({"call": lambda a, out: out[1:].copy_(a.T[1:])}, "float64 is nan"),
        ({"peer": bench.Peer("a slacker", lambda torch, a, out: a)}, "a slacker is wrong"),
        ({"inputs": (bench.Operand((2**20, 2**20)),)}, "too little GPU memory"),
    ],
)
def test_what_is_wrong_is_never_timed(changes, reason):
    with pytest.raises(bench.BenchError, match=reason):
        measure(replace(WORK, **changes), this_gpu())


def test_live_timing_stands_beside_the_record(capsys):
    [recorded] = bench.figures("transpose", "padded 1024x1024")
    bench.live([recorded])
    theirs, ours = capsys.readouterr().out.splitlines()[1:3]  # a busy GPU adds a warning
    assert recorded.machine.card in theirs
    assert f"your {this_gpu().card}" in ours
    assert "× device copy" in ours

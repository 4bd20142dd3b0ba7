"""What warps with different roles need: a leader, their own barriers, and their own registers."""

from typing import Any

import numpy as np

from gpulab.core.hardware import WARP_SIZE
from gpulab.core.instruction import Operand, instruction
from gpulab.errors import BarrierDivergence
from gpulab.isa.warpgroup_mma import WARPGROUP

BARRIERS = 16


@instruction(arch="sm_90", returns=lambda: np.dtype(np.bool_))
def elect_one() -> Any:
    """True in one lane of the warp, and always the same one. All 32 lanes call it together.

    Unlike a test of `threadIdx`, this tells the compiler that one thread is alone in the branch.
    """


@elect_one.ptx
def _(asm: Any) -> Any:
    return asm("elect.sync _|$0, 0xffffffff;", returns=np.bool_)


@elect_one.simulated
def _(lanes: Any) -> Any:
    lanes.collective(WARP_SIZE)
    return lanes.thread % WARP_SIZE == 0


@instruction()
def named_barrier(number: int, threads: int) -> None:
    """`cuda.syncthreads()` for some of a block's warps: wait until `threads` threads have come.

    `number` is from 1 to 15, and `threads` a multiple of 32.
    """


@named_barrier.ptx
def _(asm: Any, number: Any, threads: Any) -> None:
    asm("bar.sync $0, $1;", asm.cast(number, np.uint32), asm.cast(threads, np.uint32), memory=True)


@named_barrier.simulated
def _(lanes: Any, number: Any, threads: Any) -> None:
    _meet(lanes, number, threads, wait=True)


@instruction()
def named_barrier_arrive(number: int, threads: int) -> None:
    """Count this warp among a named barrier's `threads`, and go on without waiting for them."""


@named_barrier_arrive.ptx
def _(asm: Any, number: Any, threads: Any) -> None:
    operands = asm.cast(number, np.uint32), asm.cast(threads, np.uint32)
    asm("bar.arrive $0, $1;", *operands, memory=True)


@named_barrier_arrive.simulated
def _(lanes: Any, number: Any, threads: Any) -> None:
    _meet(lanes, number, threads, wait=False)


def _meet(lanes: Any, number: Any, threads: Any, wait: bool) -> None:
    lanes.collective(32)
    number, threads = lanes.each(number), lanes.same(threads, "the number of threads")
    if (wrong := (number < 1) | (number >= BARRIERS)).any():
        lanes.fault(
            f"a named barrier's number is from 1 to {BARRIERS - 1}, not {number[wrong][0]}",
            fix="Barrier 0 belongs to cuda.syncthreads().",
            where=wrong,
        )
    if threads < 1 or threads % 32:
        lanes.fault(f"a named barrier counts whole warps, not {threads} threads")
    for part in () if lanes.resumed else lanes.split(number):
        present = part.state(("named barrier", int(part.pick(number)[0])), set)
        if present & (warps := set(part.warp.tolist())):
            part.fault(
                "a warp comes to a named barrier again before that barrier has opened",
                fix="Match each named_barrier_arrive with a named_barrier in other warps.",
                error=BarrierDivergence,
            )
        present |= warps
        if 32 * len(present) >= threads:
            present.clear()
    lanes.barrier(number, threads, wait=wait)


def _takes_count(count: Operand) -> None:
    if count.constant not in range(24, 257, 8):
        raise TypeError(f"count must be a multiple of 8 from 24 to 256, not {count.constant}")


@instruction(arch="sm_90a", constants=("count",), returns=_takes_count)
def setmaxnreg_dec(count: int) -> None:
    """Keep `count` registers in each thread of this warpgroup, and give the rest to the block.

    The kernel needs `launch_bounds=(threads, 1)`: its threads then start with equal shares of
    the SM's registers.
    """


@setmaxnreg_dec.ptx
def _(asm: Any, count: int) -> None:
    asm(f"setmaxnreg.dec.sync.aligned.u32 {count};")


@setmaxnreg_dec.simulated
def _(lanes: Any, count: int) -> None:
    _resize(lanes, count, grow=False)


@instruction(arch="sm_90a", constants=("count",), returns=_takes_count)
def setmaxnreg_inc(count: int) -> None:
    """Take `count` registers for each thread of this warpgroup, waiting until they are free."""


@setmaxnreg_inc.ptx
def _(asm: Any, count: int) -> None:
    asm(f"setmaxnreg.inc.sync.aligned.u32 {count};")


@setmaxnreg_inc.simulated
def _(lanes: Any, count: int) -> None:
    _resize(lanes, count, grow=True)


def _resize(lanes: Any, count: int, grow: bool) -> None:
    lanes.collective(WARPGROUP)
    groups = -(-lanes.block_size // WARPGROUP)
    share = min(lanes.device.registers_per_sm // (groups * WARPGROUP) // 8 * 8, 256)
    granted = np.zeros(len(lanes), bool)
    for part in lanes.split(lanes.thread // WARPGROUP):
        held = part.state("setmaxnreg", lambda: [share] * groups)
        group = int(part.thread[0]) // WARPGROUP
        if count != held[group] and (count > held[group]) != grow:
            wanted = "setmaxnreg_dec" if grow else "setmaxnreg_inc"
            part.fault(f"going from {held[group]} registers to {count} takes {wanted}")
        if sum(held) - held[group] + count <= share * groups:
            held[group] = count
            granted[part.where] = True
    lanes.wait(
        granted,
        f"{count} registers a thread",
        fix=f"The {groups} warpgroups' counts must add up to at most {share * groups}.",
    )

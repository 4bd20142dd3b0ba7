"""Asynchronous copies and MMAs. Data moves at once, and is unordered until a thread waits."""

from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpulab.sim.batch import AgentKind, Batch, Run
from gpulab.sim.ordering import Clock, Completions, clock_for, join, without_visibility
from gpulab.sim.threads import Threads, run_starts


def _kind(run: Run, key: Hashable, name: str, fix: str, proxy: bool) -> int:
    return run.agents.setdefault(key, AgentKind(len(run.agents) + 1, name, fix, proxy)).number


class Queue:
    """An agent for each thread, or each `width` threads, that finishes its work in order."""

    def __init__(self, t: Threads, name: str, width: int, proxy: bool, fix: str) -> None:
        self._threads, self._ordering, self.proxy = t, t.batch.ordering, proxy
        if name not in self._ordering.queues:
            fix = fix or (
                f"Commit the {name} and wait for it; other threads then need a barrier. A wait "
                "for n leaves the newest n groups in flight, so at the end of a loop keep "
                "committing empty groups."
            )
            kind = _kind(t.batch.run, name, name, fix, proxy)
            self._ordering.queues[name] = Completions(kind, width, t.batch.everyone)
        self._state = self._ordering.queues[name]

    def act(self, t: Threads) -> np.ndarray:
        """The actor of each thread's access."""
        return self._ordering.agent_of(self._state, t.ids)

    def commit(self) -> None:
        """Close a group: all the work begun since the last."""
        state, ids = self._state, self._threads.ids
        ring = state.commit_times.shape[1]
        state.commit_times[ids, state.commits[ids] % ring] = self._ordering.run.time
        state.commits[ids] += 1

    def wait(self, pending: int) -> None:
        """These threads learn that all but their newest `pending` groups are complete."""
        state, ids = self._state, self._threads.ids
        ring = state.commit_times.shape[1]
        newest = state.commits[ids] - 1 - min(pending, ring - 1)
        time = np.where(newest >= 0, state.commit_times[ids, newest % ring], 0)
        state.done[ids] = np.maximum(state.done[ids], time)
        self._ordering.epoch += 1


class Signal:
    """The ordering that a barrier gives, phase by phase. It is also the agent of TMA loads."""

    def __init__(self, batch: Batch, key: Hashable, proxy: bool, fix: str) -> None:
        self._run, self._key = batch.run, key
        self._fix = fix or "Wait for the barrier that this copy completes."
        self._gathered: Clock = {}
        self._published: Clock = {}
        self._gathered_widely: Clock = {}  # what only a wait with the cluster's scope acquires
        self._published_widely: Clock = {}
        self.proxy = proxy
        self.phase = 0
        self.state = SimpleNamespace()

    def act(self, t: Threads) -> np.ndarray:
        run, size = self._run, t.batch.block_size
        kind = _kind(run, self._key, "asynchronous copy", self._fix, self.proxy)
        actor = t.ids + (kind * run.size + t.batch.first)
        for one in actor[run_starts(actor)].tolist():
            times = np.zeros(size, np.int64)
            times[one % size] = run.time
            self._gathered = join(self._gathered, clock_for(one // size, times))
        return actor

    def outlast(self, lanes: Any) -> None:
        """The phase ends after one thread's own accesses so far, but does not make them visible."""
        batch = lanes.threads.batch
        block, thread = divmod(int(lanes.ids[0]) + batch.first, batch.block_size)
        times = np.zeros(batch.block_size, np.int64)
        times[thread] = self._run.time
        self._gathered = join(self._gathered, clock_for(~block, times))

    def release(self, lanes: Any, remote_scope: str | None = None) -> None:
        """Add all that these threads have done and know. Another block's threads give a scope."""
        t, run = lanes.threads, self._run
        if run.check:
            known = t.batch.ordering.knowledge(t.ids)
            if remote_scope == "cluster":
                self._gathered_widely = join(self._gathered_widely, known)
            if remote_scope:
                known, run.arrives_remotely = without_visibility(known, run.shape.blocks), True
            self._gathered = join(self._gathered, known)

    def publish(self) -> None:
        """End the phase: what has been released, and the work done `by` this, can be acquired."""
        self._published = self._gathered
        self._published_widely = join(self._gathered, self._gathered_widely)
        self.phase += 1
        self._run.syncs += 1

    def acquire(self, lanes: Any, scope: str = "block") -> None:
        """These threads learn all that has been published."""
        known = self._published_widely if scope == "cluster" else self._published
        lanes.threads.batch.ordering.learn(lanes.ids, known)


Agent = Queue | Signal

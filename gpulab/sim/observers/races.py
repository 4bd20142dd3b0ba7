"""Reports two accesses to one place, one of them a write, that nothing orders."""

from typing import NoReturn

import numpy as np

from gpulab.errors import DataRace
from gpulab.sim.batch import Run
from gpulab.sim.observers.race_reports import data_race, party
from gpulab.sim.observers.shadow import Load, Shadow
from gpulab.sim.observers.witnesses import SITE_BITS, Touches, Unordered
from gpulab.sim.program import Site
from gpulab.sim.stream import Observer, Transfer
from gpulab.sim.threads import Threads

_WIDEN_THE_SCOPE = (
    "An mbarrier passes stores on only within a block, unless both mbarrier_arrive_remote and "
    'mbarrier_wait are given scope="cluster".'
)


class Races(Observer):
    def transfer(self, event: Transfer) -> None:
        buffer, space, t = event.buffer, event.root.space, event.threads
        if buffer.read_only or (space == "local" and not buffer.in_flight):
            return
        run, ordering = t.batch.run, t.batch.ordering
        if Races not in buffer.notes:
            buffer.notes[Races] = Shadow(len(buffer.data), event.unit, run, space)
        shadow: Shadow = buffer.notes[Races]
        if event.unit < shadow.grain:
            shadow.refine(event.unit)
        cells, ids, actor = event.cells, t.ids, event.agent.act(t) if event.agent else None
        if (each := event.width // shadow.grain) > 1:
            cells = (event.place[:, None] // shadow.grain + np.arange(each)).ravel()
            ids, actor = ids.repeat(each), None if actor is None else actor.repeat(each)
        # After a barrier, a block's shared memory has no past that could race.
        settled = ordering.settled if space == "shared" and run.shape.cluster_size == 1 else 0
        shadow.forget_loads(settled)
        stamp = run.time << SITE_BITS | event.site.number
        proxied = event.agent is not None and event.agent.proxy and space != "local"
        unsettled = shadow.last_write > (0 if buffer.in_flight else settled)
        if shadow.settled is not None:
            if event.kind != "load":
                shadow.settled[cells] = False
            elif not proxied and shadow.witnesses.keys() <= {"load"}:
                unsettled = not shadow.settled.take(cells).all()
        if event.kind != "load" or unsettled:
            who = ids + ordering.first if actor is None else actor
            check = _Check(event, shadow, Touches(cells, ids, who, np.full(len(cells), stamp)))
            getattr(check, event.kind)()
            if proxied and event.kind == "load":
                check.proxy_fence()
        if event.kind != "load":
            shadow.last_write = run.time
        elif not event.site.guesses:
            where = event.root, event.address, event.width
            shadow.note(Load(ordering, ordering.epoch, *where, cells, ids, actor, stamp))

    def block_barrier(self, threads: Threads) -> None:
        """Check each asynchronous store once now, and not at each of the many loads to come."""
        batch = threads.batch
        shadow = batch.shared.notes.get(Races)
        if shadow is None or not batch.ordering.queues or batch.run.shape.cluster_size > 1:
            return
        if shadow.settled is None:
            shadow.settled = shadow.write.stamp == 0
        at, cells = (~shadow.settled.reshape(batch.blocks, -1)[threads.block]).nonzero()
        cells += threads.block[at] * (shadow.cells // batch.blocks)
        _, actor, stamp = shadow.write.at(cells)
        shadow.settled[cells] = True
        pending = batch.ordering.unknown(threads.ids[at], actor, stamp >> SITE_BITS)
        shadow.settled[cells[pending]] = False

    def end(self, site: Site, threads: Threads) -> None:
        """A block's shared memory ends with it, so nothing from outside may still be using it."""
        batch = threads.batch
        run, ordering, shadow = batch.run, batch.ordering, batch.shared.notes.get(Races)
        proxies = [agent.number for agent in run.agents.values() if agent.proxy]
        if shadow is None or not (proxies or run.shape.cluster_size > 1):
            return
        shadow.catch_up()
        cells = run.shared_window // shadow.grain
        for block in ((threads.block_counts > 0) & (batch.alive_counts == 0)).nonzero()[0].tolist():
            ids = np.arange(batch.block_size) + block * batch.block_size
            ordering.pool(ids)
            window = np.arange(block * cells, (block + 1) * cells)
            kept = [(kind, x) for kind in ("load", "store") for x in shadow.at(kind, window)]
            for kind, (_, actor, stamp) in kept:
                foreign = actor % run.size // batch.block_size != batch.first_slot + block
                time = (stamp >> SITE_BITS) * (foreign | np.isin(actor // run.size, proxies))
                if len(late := ordering.unknown(np.full(len(actor), ids[0]), actor, time)):
                    other, fix = party(run, kind, actor[late[0]], stamp[late[0]])
                    raise DataRace(
                        "a block may end while its shared memory is still in use",
                        fix=fix or "End the kernel with a barrier for the whole cluster.",
                        parties=(
                            threads.party(site, "ends", int(np.argmax(threads.block == block))),
                            other,
                        ),
                    )


class _Check:
    """Compares one access with the earlier accesses to its cells."""

    def __init__(self, event: Transfer, shadow: Shadow, touches: Touches) -> None:
        self.event = event
        self.shadow = shadow
        self.touches = touches
        self.ordering = event.threads.batch.ordering
        self.run: Run = event.threads.batch.run

    def _against(self, *kinds: str) -> None:
        for kind in kinds:
            for holder in self.shadow.holders(kind):
                if found := holder.unordered(self.touches, self.ordering):
                    self._report_first(kind, found)

    def load(self) -> None:
        self._against(*["store"] if self.event.site.guesses else ["store", "atomic"])
        if self.run.arrives_remotely:
            _, actor, stamp = self.shadow.write.at(self.touches.cells)
            time = (stamp >> SITE_BITS) * (actor < self.run.size)
            if len(unseen := self.ordering.unknown(self.touches.ids, actor, time, visible=True)):
                at = int(unseen[0])
                self._report(at, "store", actor[at], stamp[at], _WIDEN_THE_SCOPE)

    def atomic(self) -> None:
        self.shadow.catch_up_near(self.event.address, self.event.width)
        self._against("store", "load")
        if self.event.observed:
            # Its result shows that the cell's earlier atomics are over.
            self.shadow.of("atomic").replace(self.touches)
        else:
            self.shadow.of("atomic").add(self.touches, self.ordering)

    def store(self) -> None:
        """Unordered stores are harmless if they store the same bytes. All are then remembered."""
        event, shadow, touches = self.event, self.shadow, self.touches
        shadow.catch_up_near(event.address, event.width)
        self._against("load", "atomic")
        cells, write = touches.cells, shadow.write
        new = event.values.view(np.uint8).reshape(len(cells), shadow.grain)
        if found := write.unordered(touches, self.ordering):
            asynchronous = (found.actor >= self.run.size) & (event.root.space != "global")
            harmful = self._changes(found.at, new) | asynchronous
            if harmful.any():
                self._report_first("store", found, int(harmful.argmax()))
        if "store" in shadow.witnesses:
            changing = self._changes(np.arange(len(cells)), new).nonzero()[0]
            if len(changing) and (
                older := shadow.of("store").unordered(touches.only(changing), self.ordering)
            ):
                self._report_first("store", older._replace(at=changing[older.at]))
        if found:
            earlier = Touches(cells[found.at], touches.ids[found.at], found.actor, found.stamp)
            shadow.of("store").add(earlier, self.ordering)
        write.stamp[cells] = order = np.arange(len(cells))
        last = write.stamp.take(cells)
        write.put(touches)
        if len(rivals := (last != order).nonzero()[0]):
            harmful = (new[rivals] != new[last[rivals]]).any(axis=1)
            harmful &= touches.ids[rivals] != touches.ids[last[rivals]]
            if harmful.any():
                first = int(rivals[harmful.argmax()])
                self._report(int(last[first]), "store", touches.actor[first], touches.stamp[first])
            shadow.of("store").add(touches.only(rivals), self.ordering)

    def _changes(self, at: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Whether each of these stores changes its cell. Within a block, an agent's always does."""
        old = self.event.buffer.units(self.shadow.grain).take(self.touches.cells[at])
        differs = old.view(np.uint8).reshape(len(at), -1) != new[at]
        asynchronous = bool(self.event.agent) and self.event.root.space != "global"
        return np.asarray(differs.any(axis=1) | asynchronous)

    def proxy_fence(self) -> None:
        """TMA and wgmma see a store or a cp.async only after its thread, or theirs, has fenced."""
        touches, write, ordering = self.touches, self.shadow.write, self.ordering
        actor, time = write.actor[touches.cells], write.stamp[touches.cells] >> SITE_BITS
        proxied = np.array([False, *(agent.proxy for agent in self.run.agents.values())])
        plain = (~proxied[actor // self.run.size] & (time > 0)).nonzero()[0]
        space = self.event.root.space
        if len(plain) and space in self.run.proxy_fences:
            fences, issuer = self.run.proxy_fences[space], touches.ids[plain] + ordering.first
            fenced = np.maximum(fences[actor[plain] % self.run.size], fences[issuer])
            plain = plain[fenced < time[plain]]
        if len(plain):
            given = "" if space == "shared" else f'"{space}"'
            fix = f"Call fence_proxy_async({given}) after the stores and before the barrier."
            at = int(plain[0])
            self._report(at, "store", actor[at], write.stamp[touches.cells[at]], fix)

    def _report_first(self, kind: str, found: Unordered, first: int = 0) -> NoReturn:
        self._report(int(found.at[first]), kind, found.actor[first], found.stamp[first])

    def _report(self, at: int, kind: str, actor: int, stamp: int, fix: str = "") -> NoReturn:
        event, touches = self.event, self.touches
        piece, cell = divmod(at, event.width // self.shadow.grain)
        address = event.address[piece : piece + 1] + cell * self.shadow.grain
        index = tuple(event.root.index_of(address)[0].tolist())
        later = (event.kind, int(touches.actor[at]), int(touches.stamp[at]))
        raise data_race(self.run, event.root, index, later, (kind, int(actor), int(stamp)), fix)

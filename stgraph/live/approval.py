"""Operator approval of advice. This is the only place from which anything is written to the plant."""

import math
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from stgraph.control.advice import Advice
from stgraph.errors import StgraphError
from stgraph.formatting import number
from stgraph.live.pipeline import RowResult
from stgraph.live.record import LiveRecord, UnknownWrite
from stgraph.live.sources import Source, WriteUnknown
from stgraph.plant.sensor import Sensor
from stgraph.progress import log

AGREEMENT = 0.2  # as a share of its move: how far newer advice may differ and leave a proposal standing
IN_TRANSIT = 20  # seconds for which a write that got no answer may still be on its way to the controller
WRITE_WITHIN = 10  # seconds from the state that an operator saw to the write that they confirmed


class ProposalClosed(StgraphError):
    """That advice can no longer be answered."""


@dataclass(eq=False)
class Proposal:
    id: str
    result: RowResult
    advice: Advice
    newest: RowResult  # the last row whose advice agrees
    moves: dict[str, float]
    before: dict[str, float]  # of the moves that will be written: where the plant's setpoint stood
    deadline: float
    state: str = "pending"
    note: str | None = None
    superseded: str | None = None  # why a newer row's advice replaces it


class Approvals:
    """One proposal at a time. It runs on the event loop, so nothing comes between a check and a change of state."""

    def __init__(
        self,
        source: Source,
        record: LiveRecord,
        writable: Sequence[str],
        fresh_for: float,
        stale: Callable[[], str | None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.source, self.record, self.writable = source, record, writable
        self.fresh_for, self.stale, self.clock = fresh_for, stale, clock
        self.proposal: Proposal | None = None
        self.reason: str | None = None  # why there is none
        self.unknown, self.unknown_since = record.unknown_writes(), clock()

    def current(self) -> Proposal | None:
        if self.proposal and self.proposal.state == "pending" and (expired := self._why_expired(self.proposal)):
            self._settle(self.proposal, "expired", expired)
        return self.proposal

    def _why_expired(self, proposal: Proposal) -> str | None:
        late = "it was not confirmed in time" if self.clock() >= proposal.deadline else None
        return self.stale() or late or proposal.superseded

    async def update(self, result: RowResult) -> None:
        """A proposal stands for as long as each new row's advice agrees, so that there is time to read it."""
        if self.unknown:
            await self.read_back()
            if self.unknown:
                return
        proposal, advice = self.current(), result.advice
        if proposal:
            if advice and self._agrees(proposal, advice):
                proposal.newest = result
                return
            proposal.superseded = result.refusal or "newer readings call for other advice"
            if proposal.state == "writing":
                return
            if proposal.state == "pending":
                self._settle(proposal, "withdrawn", proposal.superseded)
        self.proposal, self.reason = None, result.refusal
        if advice and (moves := _moves(advice)):
            self.reason = "reading the setpoints"  # with no reason, the advice would be shown as one to hold
            try:
                moves, before = await self._settable(moves)
            except StgraphError as error:
                self.reason = str(error)
                return
            self.reason = None
            key, present = secrets.token_urlsafe(16), {control: advice.present[control] for control in moves} | before
            self.proposal = Proposal(key, result, advice, result, moves, before, self.clock() + self.fresh_for)
            self.record.propose(key, result, present, moves, list(before))

    def awaiting(self) -> str:
        sent = ", ".join(_listed(write.setpoints) for write in self.unknown)
        return f"No new advice until the write of {sent} has been read back"

    async def read_back(self) -> None:
        """Finding the old value proves nothing while the write may still be on its way."""
        plant = self.record.plant
        for write in list(self.unknown):
            # A retrained model may no longer have that control.
            sent = {
                name: value for name, value in write.setpoints.items() if name in plant.controls and name in plant.tags
            }
            try:
                found = await self.source.setpoints(list(sent))
            except StgraphError as error:
                log.warning("a write cannot be read back: %s", error)
                return
            arrived = all(math.isclose(found[control], value, rel_tol=1e-6) for control, value in sent.items())
            if arrived or self.clock() >= self.unknown_since + IN_TRANSIT:
                note = f"read back {'as' if arrived else 'not as'} sent: {_listed(found)}"
                log.info("The write was %s", note)
                self.record.read_back(write.id, found, note)
                self.unknown.remove(write)
                self.proposal, self.reason = None, "the write has been read back; new advice comes with the next row"

    def _agrees(self, proposal: Proposal, newer: Advice) -> bool:
        if proposal.state in ("expired", "failed") or self.clock() >= proposal.deadline:
            return False
        if proposal.state in ("pending", "writing") and not _moves(newer):
            return False
        proposed, details = proposal.advice.setpoints, self.record.plant.details
        return all(
            abs(value - proposed[control])
            <= AGREEMENT
            * max(abs(proposed[control] - proposal.advice.present[control]), (details[control].max_change or 0) / 2)
            for control, value in newer.setpoints.items()
        )

    async def _settable(self, moves: dict[str, float]) -> tuple[dict[str, float], dict[str, float]]:
        """The moves as the plant will take them, and where those to be written stand.

        A row holds a step's mean, so the setpoint itself may already stand somewhere else.
        """
        written = [control for control in moves if control in self.writable]
        present = await self.source.setpoints(written) if written else {}
        moves = dict(moves)
        for control, value in present.items():
            detail = self.record.plant.details[control]
            if breach := _breach(detail, value, moves[control]):
                raise StgraphError(f"{control} stands at {number(value)}, {breach}")
            if self.source.is_whole(control):
                closest, short = float(round(moves[control])), value + math.trunc(moves[control] - value)
                moves[control] = short if _breach(detail, value, closest) else closest
        if all(present.get(control) == value for control, value in moves.items()):
            raise StgraphError("the setpoints already stand as near to the advice as they can")
        return moves, present

    def cancel(self, key: str, client: str) -> Proposal:
        return self._settle(self._pending(key), "cancelled", client=client)

    async def confirm(self, key: str, client: str, seen: float | None = None) -> Proposal:
        """`seen` is this service's `clock` in the state that the operator had before them.

        It bounds how late the write can be, whatever held up the request and whatever the browser's clock says.
        """
        proposal = self._pending(key)
        if self._too_late(seen):
            raise ProposalClosed("the confirmation arrived too late")
        if not proposal.before:
            return self._settle(proposal, "confirmed", "nothing was written; set it by hand", client)
        sent = {control: proposal.moves[control] for control in proposal.before}
        # On disk before the plant is touched, or else the service is stale: nothing can make it write twice.
        self._settle(proposal, "writing", client=client)
        try:
            for control, value in (await self.source.setpoints(list(proposal.before))).items():
                if not math.isclose(value, proposal.before[control], rel_tol=1e-6):
                    raise StgraphError(f"nothing was written: {control} has since been moved to {number(value)}")
            if expired := self._why_expired(proposal):
                raise StgraphError(f"nothing was written: {expired}")
            if self._too_late(seen):
                raise StgraphError(f"nothing was written: it could not be done within {WRITE_WITHIN} s")
            await self.source.write(sent)
        except WriteUnknown as error:
            log.warning("%s", error)
            self.unknown, self.unknown_since = [UnknownWrite(proposal.id, sent)], self.clock()
            return self._settle(proposal, "unknown", str(error))
        except StgraphError as error:
            return self._settle(proposal, "failed", str(error))
        written = _listed(sent)
        log.info("Wrote %s, confirmed from %s", written, client)
        return self._settle(proposal, "written", written)

    def _too_late(self, seen: float | None) -> bool:
        return seen is not None and not 0 <= self.clock() - seen <= WRITE_WITHIN

    def _pending(self, key: str) -> Proposal:
        proposal = self.current()
        if not proposal or proposal.id != key:
            raise ProposalClosed("this advice is no longer on offer")
        if proposal.state != "pending":
            raise ProposalClosed(f"this advice is already {proposal.state}")
        return proposal

    def _settle(self, proposal: Proposal, state: str, note: str | None = None, client: str | None = None) -> Proposal:
        proposal.state, proposal.note = state, note
        # A simulator or a replay has a clock of its own.
        now = datetime.now(self.source.zone) if self.source.kind == "plant" else proposal.newest.time
        self.record.settle(proposal.id, state, note, client, now.isoformat() if client else None)
        return proposal


def _breach(detail: Sensor, present: float, wanted: float) -> str | None:
    """Which limit this move would break. From outside its range, a setpoint may come nearer."""
    low, high = detail.range or (-math.inf, math.inf)
    if detail.max_change and abs(wanted - present) > detail.max_change * 1.001:
        return "more than its max_change from the advised value"
    if not min(low, present) <= wanted <= max(high, present):
        return "and the advised value would take it further from its range"
    return None


def _listed(setpoints: dict[str, float]) -> str:
    return ", ".join(f"{control} = {number(value)}" for control, value in setpoints.items())


def _moves(advice: Advice) -> dict[str, float]:
    changed = (item for item in advice.setpoints.items() if not math.isclose(item[1], advice.present[item[0]]))
    return dict(changed)

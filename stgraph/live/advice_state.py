"""The advice on offer, or why there is none, as plain data."""

from typing import Any

from stgraph.control.advice import Advice
from stgraph.control.explanation import BECAUSE
from stgraph.live.service import Service


def advice_state(service: Service) -> dict[str, Any] | None:
    """A proposal keeps its setpoints while it stands. All that is said of them is from the newest row."""
    if not service.pipeline.adviser:
        return None
    approvals, proposal = service.approvals, service.approvals.current()
    nothing: dict[str, Any] = {"id": None, "moves": [], "outcomes": []}
    if not proposal:
        if approvals.unknown:
            return nothing | {"state": "unknown", "note": approvals.awaiting()}
        reason, given = service.stale() or approvals.reason, service.latest and service.latest.advice
        if reason or not given:
            return nothing | {"state": "none", "note": reason}
        return nothing | {"state": "hold", "note": None} | _grounds(given)
    first, newest = proposal.advice, proposal.newest.advice or proposal.advice
    present = first.present | proposal.before
    return _grounds(newest) | {
        "id": proposal.id,
        "state": proposal.state,
        "note": f"{proposal.note}. {approvals.awaiting()}" if approvals.unknown else proposal.note,
        "reason": first.reason.partition(BECAUSE)[0] + BECAUSE + newest.reason.partition(BECAUSE)[2],
        "time": proposal.result.time.isoformat(),
        "as_of": proposal.newest.time.isoformat(),
        "seconds_left": max(proposal.deadline - approvals.clock(), 0),
        "fresh_for": approvals.fresh_for,
        "moves": [
            {"control": name, "from": present[name], "to": to, "writes": name in proposal.before}
            for name, to in proposal.moves.items()
        ],
    }


def _grounds(advice: Advice) -> dict[str, Any]:
    times, expected, held = [time.isoformat() for time in advice.expected.index], advice.expected, advice.held
    return {
        "outcomes": [
            {"sensor": sensor, "times": times, "expected": expected[sensor].tolist(), "held": held[sensor].tolist()}
            for sensor in expected
        ],
        "reached": bool(advice.reached),
        "effects": advice.effects.reset_index().to_dict("records"),
        "caveats": advice.caveats,
        "reason": advice.reason,
    }

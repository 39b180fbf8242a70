"""The service as plain data, for the JSON API and the dashboard."""

from typing import Any

from stgraph.data.windows import steps_ahead
from stgraph.forecasting.intervals import bounds
from stgraph.identification.regimes import NAMES as REGIMES
from stgraph.live.pipeline import RowResult
from stgraph.live.service import Service
from stgraph.plant.plant import Plant

Json = dict[str, Any]
LISTED = 8  # alarms and decisions


def describe(service: Service) -> Json:
    """What does not change while it runs."""
    plant, pipeline = service.plant, service.pipeline
    links = [link for link in pipeline.forecaster.graph.links if link.declared]
    goals = pipeline.adviser.goals if pipeline.adviser else []
    return {
        "name": plant.name,
        "model": pipeline.forecaster.name,
        "source": service.source.name,
        "step_seconds": plant.step.total_seconds(),
        "level": pipeline.level,
        "stages": [{"name": stage, "sensors": members} for stage, members in plant.stages.items() if members],
        "sensors": [
            {"name": name, "role": role, "unit": plant.details[name].unit} for name, role in plant.graph().nodes("role")
        ],
        "links": [{"source": link.source, "target": link.target, "lag_seconds": link.lag} for link in links],
        "goals": [vars(goal) | {"text": str(goal)} for goal in goals],
        "writable": service.approvals.writable,
        "classes": pipeline.classifier.classes if pipeline.classifier else [],
    }


def state(service: Service) -> Json:
    result, stale = service.latest, service.stale()
    lists = {"alarms": service.record.alarms(LISTED, service.newest), "decisions": service.record.decisions(LISTED)}
    common = {"stale": stale, "doubted": result.doubted if result else [], "advice": advice(service), **lists}
    if result is None:
        return {
            "time": None,
            "sensors": {},
            "forecasts": {},
            "regime": None,
            "classes": None,
            "monitor": None,
            **common,
        }
    found, received = result.assessment, result.reading.raw.tolist()
    columns = zip(service.plant.sensors, received, found.value.tolist(), result.statuses, strict=True)
    return {
        "time": result.time.isoformat(),
        "sensors": {
            name: {"raw": raw, "value": value, "status": "stale" if stale and status != "bad" else status}
            for name, raw, value, status in columns
        },
        "forecasts": forecasts(service.plant, result),
        "regime": None if result.regime is None else dict(zip(REGIMES, result.regime.tolist(), strict=True)),
        "classes": result.classes,
        "monitor": {
            "score": float(found.score),
            "limit": float(service.pipeline.monitor.limit),
            "alarm": bool(found.alarm),
            "failure": bool(found.failure),
            "drifted": bool(found.drifted),
            "event": found.event and found.event.isoformat(),
            "suspects": found.suspects,
        },
        **common,
    }


def forecasts(plant: Plant, result: RowResult) -> dict[str, dict[str, list]]:
    if result.forecast is None or result.radius is None:
        return {}
    steps = steps_ahead(plant)
    lower, upper = bounds(result.forecast, result.radius, plant)
    tables = {"step": steps, "forecast": result.forecast, "lower": lower, "upper": upper}
    return {
        target: {name: table[steps[:, place] >= 0, place].tolist() for name, table in tables.items()}
        for place, target in enumerate(plant.targets)
    }


def advice(service: Service) -> Json | None:
    if not service.pipeline.adviser:
        return None
    approvals, proposal = service.approvals, service.approvals.current()
    given = proposal.advice if proposal else service.latest and service.latest.advice
    reason = None if proposal else service.stale() or approvals.reason
    if approvals.unknown and not proposal:
        return {"id": None, "state": "unknown", "note": approvals.awaiting(), "moves": [], "outcomes": []}
    if reason or not given:
        return {"id": None, "state": "none", "note": reason, "moves": [], "outcomes": []}
    outcomes = [
        {"sensor": sensor, "expected": given.expected[sensor].tolist(), "held": given.held[sensor].tolist()}
        for sensor in given.expected
    ]
    effects = given.effects.reset_index().to_dict("records")
    common = {"outcomes": outcomes, "reached": bool(given.reached), "effects": effects, "caveats": given.caveats}
    common["reason"] = given.reason
    if not proposal:
        return {"id": None, "state": "hold", "note": None, "moves": [], **common}
    return {
        "id": proposal.id,
        "state": proposal.state,
        "note": f"{proposal.note}. {approvals.awaiting()}" if approvals.unknown else proposal.note,
        "time": proposal.result.time.isoformat(),
        "seconds_left": max(proposal.deadline - approvals.clock(), 0),
        "fresh_for": approvals.fresh_for,
        "moves": [
            {
                "control": name,
                "from": proposal.before.get(name, given.present[name]),
                "to": to,
                "writes": name in proposal.before,
            }
            for name, to in proposal.moves.items()
        ],
        **common,
    }

"""The verdict on each edge that the plant file declares."""

from collections.abc import Iterator

from stgraph.interpret.evidence import (
    BACKWARDS,
    CONFIRMED,
    DIFFERENT_LAG,
    EDGES,
    SUPPORTED,
    UNSTABLE,
    UNSUPPORTED,
    Evidence,
    Finding,
    Pair,
    is_far_stronger,
    is_firm,
    is_stable,
    slack,
)

UNSTABLE_REASON = "it depends on which rows are used"


def judge_declared(evidence: Evidence) -> dict[Pair, Finding]:
    tested = set(_worth_projecting(evidence))
    untested = Finding(
        UNSUPPORTED, "no direct effect is seen, and too many edges lead here to test each for a slow one"
    )
    return {pair: _judged(evidence, pair) if pair in tested else untested for pair in evidence.links}


def _worth_projecting(evidence: Evidence) -> Iterator[Pair]:
    """Those found in either direction, and into each sensor, those from the sources most correlated with it."""
    found = {pair for pair in evidence.links if pair in evidence.found or pair[::-1] in evidence.found}
    yield from found
    for target, declared in evidence.declared.pred.items():
        sources = [each for each in declared if (each, target) in evidence.links and (each, target) not in found]
        closeness = abs(evidence.readings(sources) @ evidence.readings([target])[0])
        yield from ((sources[place], target) for place in (-closeness).argsort()[: EDGES.projected])


def _judged(evidence: Evidence, pair: Pair) -> Finding:
    driver, forward = evidence.found.get(pair), evidence.projection(*pair)
    direct = driver is not None and is_stable(driver.stability)
    stability = 0.0 if direct else forward.stability(EDGES.subsamples)
    if _may_be_backwards(evidence, pair):
        # Through a common cause or a controller, an effect foretells its cause too, but not given all other sensors.
        firm, confounded = is_firm(evidence.found.get(pair[::-1])), _is_confounded(evidence, pair)
        if firm and not direct and not is_stable(stability):
            return Finding(BACKWARDS, f"only {pair[1]} foretells {pair[0]}")
        if firm or not confounded:
            reverse = evidence.projection(*pair[::-1])
            reverse_leads = reverse.strength > forward.strength and evidence.is_ahead(*pair[::-1])
            if reverse_leads and is_far_stronger(reverse, forward) and is_stable(reverse.stability(EDGES.subsamples)):
                shares = f"{reverse.strength:.0%} of the error, against {forward.strength:.0%}"
                return Finding(BACKWARDS, f"{pair[1]} foretells {pair[0]} far better: it removes {shares}")
            if reverse_leads and not confounded:
                stability = 0.0
    if driver and direct:
        lag = evidence.links[pair].lag
        agrees = lag is None or abs(driver.lag - lag / evidence.step) <= slack(lag / evidence.step)
        return Finding.of(driver, CONFIRMED if agrees else DIFFERENT_LAG)
    if is_stable(stability):
        return Finding(SUPPORTED, "its effect is slow or indirect", stability=stability)
    return (
        Finding.of(driver, UNSTABLE, UNSTABLE_REASON) if driver else Finding(UNSUPPORTED, "it is not seen in the data")
    )


def _may_be_backwards(evidence: Evidence, pair: Pair) -> bool:
    """Not if the reverse is impossible, or is declared too, as an edge or a loop."""
    loops = {(loop.measured, loop.output) for loop in evidence.plant.loops}
    return evidence.is_possible(pair[::-1]) and pair[::-1] not in evidence.links and pair[::-1] not in loops


def _is_confounded(evidence: Evidence, pair: Pair) -> bool:
    """Whether the target has another way to foretell the source: through a control, a recycle or a common cause."""
    (source, target), routes = pair, evidence.routes
    controls = evidence.plant.controls
    steered = any(routes.leads(each, source) or is_firm(evidence.found.get((each, source))) for each in controls)
    return steered or routes.leads(target, source) or routes.common_cause(source, target) is not None

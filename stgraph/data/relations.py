"""Finding columns that a historian or a spreadsheet has computed from others."""

from dataclasses import dataclass

import numpy as np

from stgraph.data.recording import Table

SAMPLE_ROWS = 2_000
MIN_ROWS = 30
MAX_COLUMNS = 2_000
MAX_TERMS = 8
UNEXPLAINED = 0.02  # the most of a column's movement that rounding may account for
EXACT = 1e-4  # a residual this small beside the movement is no measurement noise


@dataclass(frozen=True)
class Relation:
    """`column` is a weighted sum of others or, with `product`, a product of their powers; to within a constant."""

    column: str
    weights: dict[str, float]
    product: bool

    def __str__(self) -> str:
        names, weights = list(self.weights), np.array(list(self.weights.values()))
        if len(names) == 1:
            return f"a copy of {names[0]}" if abs(weights[0] - 1) < 0.01 else f"{names[0]} on another scale"
        for kind, weight in (("sum", 1), ("mean", 1 / len(names))):
            if not self.product and np.allclose(weights, weight, rtol=0.05):
                return f"the {kind} of {', '.join(names)}"
        if len(names) == 2 and np.allclose(sorted(weights), [-1, 1], rtol=0.05):
            return f"{names[weights.argmax()]} {'over' if self.product else 'minus'} {names[weights.argmin()]}"
        return f"{'a product or ratio' if self.product else 'a weighted sum'} of {', '.join(names)}"


def find_relations(table: Table, names: list[str]) -> list[Relation]:
    """Relations that hold to within rounding. They are sought in changes, since slow signals all look alike."""
    rows = np.arange(0, len(table) - 1, len(table) // SAMPLE_ROWS + 1)
    before, after = table[rows, :MAX_COLUMNS], table[rows + 1, :MAX_COLUMNS]
    grain = np.array([resolution(column) for column in before.T])
    found: dict[int, Relation] = {}
    with np.errstate(all="ignore"):
        level = np.nansum(abs(before), axis=0) / np.isfinite(before).sum(axis=0)
        for product, changes, rounding in (
            (False, after - before, grain),
            (True, np.log(after) - np.log(before), grain / level),
        ):
            changes[:, list(found)] = np.nan
            for column, weights in _relations(changes, rounding, product).items():
                found[column] = Relation(names[column], {names[n]: w for n, w in sorted(weights.items())}, product)
    return [found[column] for column in sorted(found)]


def resolution(values: Table) -> float:
    """The step between neighbouring readings that the sensor can tell apart; 0 if it has fewer than two."""
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    return float(np.quantile(steps, 0.1, method="lower")) if len(steps) else 0.0


def _relations(changes: Table, rounding: Table, product: bool) -> dict[int, dict[int, float]]:
    """A relation can be solved for any member: the total is taken as the computed one, or else the last column."""
    changes = np.where(np.isfinite(changes), changes, np.nan)
    moves = (abs(changes) > 0).sum(axis=0) >= MIN_ROWS
    filled = np.where(moves, np.nan_to_num(changes), 0)
    # Rows with a glitch are left out of the search, or they would be all that it sees.
    usual = np.quantile(abs(filled), 0.99, axis=0) if len(filled) else 0
    filled[abs(filled) > 10 * np.where(usual > 0, usual, np.inf)] = 0
    filled /= np.linalg.norm(filled, axis=0).clip(min=1e-300)
    gram = filled.T @ filled
    found: dict[int, dict[int, float]] = {}
    for column in np.flatnonzero(moves).tolist():
        if column in found or not (weights := _exact_fit(changes, rounding, column, _best_terms(gram, column, found))):
            continue
        terms = weights | {column: -1.0}
        totals = [n for n in terms if all(terms[n] * terms[other] < 0 for other in terms if other != n)]
        computed = max(totals if totals and not product else terms)
        found[computed] = {n: -weight / terms[computed] for n, weight in terms.items() if n != computed}
    return found


def _best_terms(gram: Table, column: int, excluded: dict) -> list[int]:
    """Forward selection on the correlations; nothing if even the best terms leave much unexplained."""
    basis, chosen = np.zeros((0, len(gram))), []
    free = np.ones(len(gram), bool)
    free[[column, *excluded]] = False
    left, shared, unexplained = gram.diagonal().copy(), gram[column].copy(), 1.0
    while len(chosen) < MAX_TERMS and unexplained > 1e-10:
        gains = np.where(free & (left > 1e-9), shared**2 / left, 0)
        if gains[best := int(gains.argmax())] < 1e-3 * unexplained:
            break
        direction = (gram[best] - basis[:, best] @ basis) / np.sqrt(left[best])
        basis, unexplained = np.vstack([basis, direction]), unexplained - gains[best]
        left, shared = left - direction**2, shared - direction[column] * direction
        chosen.append(best)
    return chosen if unexplained < 0.25 else []


def _exact_fit(changes: Table, rounding: Table, column: int, terms: list[int]) -> dict[int, float]:
    """The weights of as few of `terms` as reproduce the column to within rounding; empty if they do not."""
    exact: dict[int, float] = {}
    while terms:
        data = changes[:, [column, *terms]]
        data = data[np.isfinite(data).all(axis=1) & (data != 0).any(axis=1)]
        if (data[:, 0] != 0).sum() < MIN_ROWS:
            terms = terms[:-1]
            continue
        size = abs(data) / abs(data).mean(axis=0).clip(min=1e-300)
        data = data[size.max(axis=1) <= np.quantile(size.max(axis=1), 0.98)]
        weights = np.linalg.lstsq(data[:, 1:], data[:, 0])[0]
        residual, movement = np.mean((data[:, 0] - data[:, 1:] @ weights) ** 2), np.mean(data[:, 0] ** 2)
        # The difference of two readings rounded to q has a variance of q²/6.
        from_rounding = (rounding[column] ** 2 + np.sum((weights * rounding[terms]) ** 2)) / 6
        if not residual < max(EXACT**2 * movement, min(2 * from_rounding, UNEXPLAINED * movement)):
            break
        exact = dict(zip(terms, weights.tolist(), strict=True))
        terms = np.delete(terms, np.argmin(abs(weights) * data[:, 1:].std(axis=0))).tolist()
    return exact

"""Fitting a soft sensor to the training rows."""

from dataclasses import dataclass

import numpy as np

from stgraph.arrays import Flags, Rows, Table, last_known_rows
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler, Standard
from stgraph.io.times import from_index
from stgraph.plant.fields import in_steps
from stgraph.plant.plant import Plant
from stgraph.soft_sensors.checks import IGNORED, noise_in_hindsight
from stgraph.soft_sensors.filters import Terms
from stgraph.soft_sensors.inputs import InputHistory, Inputs
from stgraph.soft_sensors.likelihood import MarginalLikelihood
from stgraph.soft_sensors.posterior import MOST_ASSAYS, Assays, Posterior, thinned
from stgraph.soft_sensors.soft_sensor import WILDEST, SoftSensor, TrainingRows, sampled_rows, steps_since
from stgraph.soft_sensors.track_record import TrackRecord, added


@dataclass(frozen=True)
class SoftSensorSettings:
    fewest_assays: int = 8
    judged_assays: int = 400  # that the kernel is chosen on; the cost grows as their cube
    sample_rows: int = 5000  # enough for the inputs' ranges and covariance
    most_inputs: int = 100
    windows: int = 4  # how far the filters reach back, since a slow response outlasts the plant file's window,
    longest_reach: int = 512  # unless that is more rows than this
    time_constants: int = 7  # in the bank, evenly spread in the logarithm
    declared_lags: int = 3  # of the edges into the target, that join the bank
    dead_times: int = 48  # that are searched
    staler: float = 1.33  # an input is not read if it is this many times older between assays than at them
    era: int = 1000  # assays at their usual spacing: more than a posterior holds, so little is lost with the rest
    patience: tuple[int, int] = (128, 5000)  # bounds on three times the longest wait in training, in rows


SETTINGS = SoftSensorSettings()


def fit_soft_sensor(recording: Recording, scaler: Scaler, target: str, machines: list[slice]) -> SoftSensor | None:
    """From the rows of these `machines`, brought to one level. None if there are too few assays."""
    plant, column, standard = recording.plant, recording.plant.position[target], scaler.inputs(recording)
    epoch = int(from_index(recording.times).min())
    times, machine = steps_since(epoch, recording), np.full(len(recording), -1)
    for place, own in enumerate(machines):
        machine[own] = place
    rows = sampled_rows(recording, column)
    rows = rows[(machine[rows] >= 0) & ~_masked(recording, standard, column, rows)]
    if len(rows) < SETTINGS.fewest_assays:
        return None

    # 1. When assays come, and in which range.
    waits, gaps = recording.wait[rows, column], np.diff(times[rows])[np.diff(machine[rows]) == 0]
    spacing = float(np.median(gaps)) if len(gaps) else 1.0
    period = max(spacing, float(np.median(waits)))
    delay = in_steps(plant.details[target].delay, plant.step) if plant.details[target].delay else 0
    patience = max(int(np.clip(3 * waits.max(), *SETTINGS.patience)), delay, int(np.median(waits)))
    rows = rows[np.argsort(times[rows], kind="stable")][thinned(len(rows), MOST_ASSAYS)]
    known = _known(recording, times, column, rows, max(delay, waits.max()))
    level, unit = _level_and_unit(measured := recording.measured[rows, column])
    values = ((measured - level) / unit).clip(-WILDEST, WILDEST)

    # 2. The inputs, from all rows, and their terms at the assays.
    inputs = _inputs(recording, standard, column, rows, values)
    history = InputHistory(inputs, inputs(recording.values, standard), recording.run_start, plant.window)
    bank, candidates, filters = _terms(plant, target, len(inputs.column))
    assays = Assays(np.empty((len(rows), 0)), values, times[rows], known, machine[rows], *np.zeros((2, len(rows))))

    # 3. The kernel and the terms' weights.
    judged = thinned(len(rows), SETTINGS.judged_assays)
    some, (of_bank, of_candidates) = assays.take(judged), (history.terms(t, rows[judged]) for t in (bank, candidates))
    of_bank = (of_bank - of_bank.mean(axis=0)).reshape(len(judged), len(inputs.column), filters)
    apart = some.apart(some.sampled, some.machine)
    kernel, weights, chosen = MarginalLikelihood(
        of_bank, of_candidates - of_candidates.mean(axis=0), some.value, apart, period
    ).maximise()
    terms = bank.with_some_of(candidates, chosen)
    centre = (table := history.terms(terms, rows))[judged].mean(axis=0)

    # 4. The assays that count for less, and how large the errors of the others were.
    weighted = (table - centre) * weights
    covariance = kernel.between(weighted, weighted, assays.apart(assays.sampled, assays.machine))
    covariance += kernel.noise * np.eye(len(rows))
    assays = assays._replace(terms=weighted, extra_noise=noise_in_hindsight(covariance, values))
    record, missed = _replayed(Posterior(kernel, assays.take(slice(0)), machine=0), assays, period)
    last = (recording.values[rows, column] - level) / unit
    scored = (np.arange(len(rows)) >= len(rows) // 2) & np.isfinite(last) & (assays.extra_noise < IGNORED)
    errors = [abs(each)[scored].sum() for each in (missed, values - last)]

    return SoftSensor(
        column=column,
        epoch=epoch,
        zoned=recording.times.tz is not None,
        period=period,
        era=SETTINGS.era * spacing,
        patience=patience,
        level=float(level - scaler.centre[column]),
        unit=unit,
        inputs=inputs,
        terms=terms,
        centre=centre,
        weights=weights,
        kernel=kernel,
        assays=assays,
        training=_training_rows(history, times, machines, terms.reach + 2 * plant.window),
        record=record,
        relative_mae=errors[0] / errors[1] if errors[1] else np.nan,
    )


def _masked(recording: Recording, standard: Standard, column: int, rows: Rows) -> Flags:
    """Whether the plant file's cleaning rules took out each assay when it arrived."""
    arrival = (rows + recording.wait[rows, column]).clip(max=len(recording) - 1)
    shown = np.isfinite(recording.values[arrival, column]) & (arrival - recording.age[arrival, column] == rows)
    return shown & np.isnan(standard[arrival, column])


def _known(recording: Recording, times: Table, column: int, rows: Rows, longest_wait: int) -> Table:
    """When each assay arrived. One that is still in the lab as the rows end is taken to wait as long as any has."""
    arrival = rows + recording.wait[rows, column]
    last = arrival.clip(max=len(recording) - 1)
    arrived = (arrival == last) & (recording.machine_start[last] == recording.machine_start[rows])
    return np.where(arrived, times[last], times[rows] + longest_wait)


def _level_and_unit(assays: Table) -> tuple[float, float]:
    """The mean and deviation, without what a slip of the decimal point would do to them."""
    low, high = np.quantile(assays, [0.1, 0.9])
    bounded = assays.clip(low - 3 * (high - low), high + 3 * (high - low)) if high > low else assays
    return float(bounded.mean()), float(bounded.std() if np.ptp(bounded) else max(abs(bounded[0]), 1) / 100)


def _inputs(recording: Recording, standard: Standard, column: int, rows: Rows, values: Table) -> Inputs:
    """Every other sensor that moves, or on a large plant those whose changes go most with the assays'.

    Another analysis of the same sample is fresh at each assay and stale between them, so it would be trusted too much.
    """
    plant, running = recording.plant, np.flatnonzero(~recording.stopped)
    sample = running[np.linspace(0, len(running) - 1, min(len(running), SETTINGS.sample_rows)).astype(np.int64)]
    newest = last_known_rows(np.isfinite(standard))
    at_assays, between = (
        (at[:, None] - newest[at] + np.take_along_axis(recording.age, newest[at].clip(0), axis=0)).clip(
            max=2 * np.median(np.diff(np.sort(rows)))
        )
        for at in (rows, sample)
    )
    stale = between.mean(axis=0) > SETTINGS.staler * at_assays.mean(axis=0) + 1
    usable = (np.fmax.reduce(standard[sample]) > np.fmin.reduce(standard[sample])) & ~stale
    columns = np.flatnonzero(usable & (np.arange(len(usable)) != column))
    if len(columns) > SETTINGS.most_inputs:
        lags = np.unique(np.geomspace(1, plant.window + 1, 6).astype(int)) - 1
        changes = np.diff(np.nan_to_num(standard[(rows - lags[:, None]).clip(0)][..., columns]).clip(-4, 4), axis=1)
        match = abs(np.diff(values.clip(-4, 4)) @ changes) / np.linalg.norm(changes, axis=1).clip(1e-6)
        declared = plant.indices([link.source for link in plant.links if plant.position[link.target] == column])
        rank = match.max(axis=0) * (1 + np.isin(columns, declared))
        columns = np.sort(columns[np.argsort(-rank, kind="stable")[: SETTINGS.most_inputs]])
    pairs = [(each, code) for each in columns for code in plant.categories.get(plant.sensors[each], [np.nan])]
    chosen, codes = np.array(pairs, float).reshape(-1, 2).T
    return Inputs.fit(chosen.astype(np.int64), codes, recording.values[sample], standard[sample])


def _terms(plant: Plant, target: str, inputs: int) -> tuple[Terms, Terms, int]:
    """The bank that every input goes through, the candidates with a dead time, and the size of the bank."""
    seconds = [link.lag for link in plant.links if link.target == target and link.lag]
    lags, counts = np.unique(np.round(np.divide(seconds, plant.step.total_seconds())).astype(int), return_counts=True)
    declared = [int(lag) for lag in lags[np.argsort(-counts, kind="stable")] if 0 < lag <= SETTINGS.patience[1]]
    declared = declared[: SETTINGS.declared_lags]
    reach = max(min(SETTINGS.windows * plant.window, SETTINGS.longest_reach), plant.window + max(declared, default=0))
    time_constants = [0, *np.geomspace(1, max(2, reach / 2), SETTINGS.time_constants)]
    bank = [*((0, each) for each in time_constants), *((lag, 1.0) for lag in declared)]
    dead_times = np.unique(np.linspace(1, max(1, reach // 2), SETTINGS.dead_times).round().astype(int))
    candidates = [(lag, each) for lag in dead_times for each in time_constants[:-2:2]]
    return Terms.of_each(inputs, bank, reach), Terms.of_each(inputs, candidates, reach), len(bank)


def _replayed(posterior: Posterior, assays: Assays, period: float) -> tuple[TrackRecord, Table]:
    """The record at the end of training, and each assay's error as it was estimated from those known before it."""
    errors = np.empty((len(assays.value), 4))
    for place, machine in enumerate(assays.machine):
        posterior.machine = machine
        errors[place] = added(posterior, assays.one(place))[0]
    record, missed = TrackRecord.of(errors), errors[:, 2].copy()
    for place in range(len(errors) // 4, len(errors)):
        missed[place] = record.combined(errors[place])
        if assays.known[place] <= assays.sampled[-1]:
            record = record.after(errors[place], (assays.sampled[place] - assays.sampled[place - 1]) / period)
    return record, missed


def _training_rows(history: InputHistory, times: Table, machines: list[slice], kept: int) -> TrainingRows:
    first, last = np.array([(own.start, own.stop - 1) for own in machines]).T
    tail = np.maximum(last[:, None] + np.arange(1 - kept, 1), history.run_start[last, None])
    return TrainingRows(np.stack([times[first], times[last]], axis=1), history.table[first], history.table[tail])

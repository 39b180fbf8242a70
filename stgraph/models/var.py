"""A sparse vector autoregression, with forecasts that are conditional on the controls (Doan, Litterman and Sims, 1984).

Each sensor's next reading is linear in the window and in the controls' next moves, and the forecast repeats that step.
One step holds far less noise than a whole horizon, so the same rows give better weights than in a direct regression.

The controls have equations too. Where one departs from its equation, the operator has seen something that the forecast
has not, so these surprises correct it. It assumes a linear plant, run as it was in the training rows.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.bins import GeometricBins, from_last
from stgraph.data.encoder import Encoder
from stgraph.data.windows import Examples
from stgraph.errors import StgraphError
from stgraph.linear.relevance import SETTINGS as RELEVANCE
from stgraph.linear.relevance import relevant_weights
from stgraph.linear.ridge import LeastSquares, without_few_gaps
from stgraph.models.model import Model, NoSettings
from stgraph.nn.indices import indices


@dataclass(frozen=True)
class VARTuning:
    sensors: int = 100  # each has an equation, whose cost is the cube of the regressors
    past: int = 4000  # values in a window
    planned: int = 1000  # and in a plan
    regressors: int = 500
    growths: tuple[float, ...] = (1.25, 1.5, 2, 3, 10)  # of the bins: the first that keeps within `regressors`
    rows: int = 8000
    rounds: int = 5  # more would overfit the penalties
    first_penalty: float = 0.02  # times the regressors over the rows
    roll_outs: int = 4000  # from which the correction is learned
    surprise_penalties: tuple[float, ...] = (100, 3, 0.3)
    least_surprise: float = 0.01  # in deviations; a control that keeps closer to its equation tells nothing
    reach: float = 1e4  # in deviations, so that an unstable fit still gives a finite forecast


TUNING = VARTuning()

Forecast = Float[Tensor, "batch horizon target"]


class VAR(Model):
    """A late or held target's measurement is not the next value that is known of it, so it has a second equation."""

    reads_calendar = True

    def __init__(self, settings: NoSettings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        if not self.suits(graph):
            limits = f"{TUNING.sensors} sensors, {TUNING.past:,} values in a window and {TUNING.planned:,} in a plan"
            raise StgraphError(f"var takes at most {limits}; use ridge or gnar")
        choices = [GeometricBins(graph.window, growth, 1) for growth in TUNING.growths]
        self.bins = next((bins for bins in choices if bins.count * graph.nodes <= TUNING.regressors), choices[-1])
        details = [(graph.plant.details[name], graph.plant.horizons[name]) for name in graph.plant.targets]
        self.late = [n for n, (sensor, horizon) in enumerate(details) if sensor.delay or sensor.held or not horizon]
        second = {target: graph.nodes + place for place, target in enumerate(self.late)}
        self.target_equations = indices([second.get(target, node) for target, node in enumerate(graph.targets)])
        self.equation_nodes = indices([*range(graph.nodes), *(graph.targets[target] for target in self.late)])

        shape = self.bins.count * graph.nodes + len(graph.controls), len(self.equation_nodes)
        self.weights, self.bias = nn.Buffer(torch.zeros(shape)), nn.Buffer(torch.zeros(shape[1]))
        self.penalties = nn.Buffer(torch.ones(shape))
        planned, outputs = (graph.horizon * len(nodes) for nodes in (graph.controls, graph.targets))
        self.response: Tensor = nn.Buffer(torch.zeros(graph.window * graph.nodes + planned, outputs))
        self.offset: Tensor = nn.Buffer(torch.zeros(outputs))
        self.surprise_penalty: Tensor = nn.Buffer(torch.ones(len(graph.targets)))

    @staticmethod
    def suits(graph: PlantGraph) -> bool:
        graph = Encoder(graph).graph
        past, planned = graph.window * graph.nodes, graph.horizon * len(graph.controls)
        return graph.nodes <= TUNING.sensors and past <= TUNING.past and planned <= TUNING.planned

    def forward(self, batch: GraphBatch) -> Forecast:
        inputs = torch.cat([batch.past.flatten(1), batch.controls.flatten(1)], dim=1)
        return self.last(batch) + (inputs @ self.response + self.offset).unflatten(1, (self.graph.horizon, -1))

    def regressors(
        self, past: Float[Tensor, "batch time node"], controls: Float[Tensor, "batch control"]
    ) -> Float[Tensor, "batch regressor"]:
        """Levels stand apart from the shapes of the histories, so that a fit can drop those that only drift."""
        return torch.cat([from_last(self.bins(past)).flatten(1), controls - past[:, -1, self.control_nodes]], dim=1)

    def roll_out(
        self, past: Float[Tensor, "batch time node"], plan: Float[Tensor, "batch horizon control"]
    ) -> tuple[Forecast, Float[Tensor, "batch planned"]]:
        """The forecast under the plan, and how far each control at each step lies from what its equation expects."""
        forecasts, surprises = [], []
        for controls in plan.unbind(dim=1):
            move = self.regressors(past, controls) @ self.weights + self.bias
            expected = past[:, -1, self.equation_nodes] + move.clamp(-TUNING.reach, TUNING.reach)
            forecasts.append(expected[:, self.target_equations])
            surprises.append(controls - expected[:, self.control_nodes])
            row = expected[:, : self.graph.nodes].index_copy(1, self.control_nodes, controls)
            past = torch.cat([past[:, 1:], row[:, None]], dim=1)
        return torch.stack(forecasts, dim=1), torch.cat(surprises, dim=1)

    @torch.no_grad()
    def solve(self, training: Examples, validation: Examples | None) -> None:
        rows, choose = training.thinned(TUNING.rows), validation is not None
        table, moves = rows.collect(self._last_step, self.lookback + 1)
        self._fit_equations(table, moves, 0, choose)
        if self.late:
            (table,) = rows.collect(lambda batch: [self.regressors(batch.past, batch.controls[:, 0])], self.lookback)
            for equation, change in enumerate(rows.changes[:, 0, self.late].T, start=self.graph.nodes):
                if (measured := change.isfinite()).any():
                    self._fit_equations(table[measured], change[measured, None], equation, choose)
        self._collapse(self._correction(training, validation) if self.graph.controls else None)

    def _last_step(self, batch: GraphBatch) -> list[Tensor]:
        past, row = batch.past[:, :-1], batch.past[:, -1]
        return [self.regressors(past, row[:, self.control_nodes]), row - past[:, -1]]

    def _fit_equations(
        self, table: Float[Tensor, "row regressor"], moves: Float[Tensor, "row equation"], first: int, choose: bool
    ) -> None:
        """Those from `first` on. Regressors share their relevance by sensor and by age."""
        (rows, count), nodes, bins = table.shape, self.graph.nodes, self.bins.count
        columns = torch.cat([table, moves], dim=1).cpu().double()
        centre, spread = columns.mean(dim=0), columns.std(dim=0, correction=0)
        gain = (1 / spread).where(spread > 1e-5, 0)
        columns.sub_(centre).mul_(gain)
        moments = columns.T @ columns / rows
        sensor = torch.cat([torch.arange(nodes).repeat_interleave(bins), self.control_nodes.cpu()])
        age = torch.cat([torch.arange(bins).repeat(nodes), torch.full_like(self.control_nodes.cpu(), bins)])
        for output, equation in enumerate(range(first, first + moves.shape[1]), start=count):
            penalty, chosen = self.penalties[:, equation].to(moments), torch.tensor([*range(count), output])
            if choose:
                penalty.fill_(TUNING.first_penalty * count / rows)
            if equation in self.graph.controls:  # its move is what the equation forecasts
                penalty[age == bins] = RELEVANCE.strongest
            own = moments.index_select(0, chosen).index_select(1, chosen)
            weights, penalty = relevant_weights(own, rows, penalty, (sensor, age), TUNING.rounds if choose else 1)
            weights *= gain[:count] * spread[output]
            self.weights[:, equation], self.penalties[:, equation] = weights, penalty
            self.bias[equation] = centre[output] - centre[:count] @ weights

    def _correction(self, training: Examples, validation: Examples | None) -> Float[Tensor, "planned output"]:
        """A ridge regression of the roll-outs' errors on their surprises."""

        def roll_outs(examples: Examples) -> list[Tensor]:
            return examples.collect(lambda batch: self.roll_out(batch.past, batch.controls), self.lookback)

        training = training.thinned(TUNING.roll_outs)
        forecast, surprises = roll_outs(training)
        gain = 1 / surprises.std(dim=0, correction=0).clamp(min=TUNING.least_surprise)
        problem, errors = LeastSquares(surprises * gain), training.labels - forecast
        if validation:
            later = validation.thinned(TUNING.roll_outs)
            forecast, surprises = roll_outs(later)
            held_out = surprises * gain, later.labels - forecast
            self.surprise_penalty = problem.best_penalties(TUNING.surprise_penalties, errors, *held_out, power=1)
        penalty = self.surprise_penalty.repeat(self.graph.horizon)
        return problem.solve(without_few_gaps(errors.flatten(1)), penalty)[0] * gain[:, None]

    def _collapse(self, correction: Float[Tensor, "planned output"] | None) -> None:
        """All of it is linear, so the answers to no input and to each unit input make a forecast one product."""
        graph, count = self.graph, len(self.response)
        units = torch.eye(count + 1, count, device=self.response.device)
        past, plan = units.tensor_split([graph.window * graph.nodes], dim=1)
        past = past.unflatten(1, (graph.window, graph.nodes))
        forecast, surprises = self.roll_out(past, plan.unflatten(1, (graph.horizon, len(graph.controls))))
        change = (forecast - past[:, -1:, self.target_nodes]).flatten(1)
        if correction is not None:
            change += surprises @ correction
        self.response, self.offset = change[:-1] - change[-1], change[-1].clone()

"""The time loop of a GRU in which every node has its own weights, and hears the others through fixed supports."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.product import eager_cpu, multiply, product
from stgraph.nn.tanh import tanh


class StepMap(NamedTuple):
    """Each step's `drive + weights @ spread(state)`. The drive is what the input adds, made for all steps at once."""

    drive: Float[Tensor, "node output time batch"]
    weights: Float[Tensor, "node output term"]


def spread(
    signal: Float[Tensor, "node channel column"], supports: Sequence[Float[Tensor, "node node"]]
) -> Float[Tensor, "node term column"]:
    """The signal, and after it what each support makes of it. Columns act on rows."""
    return torch.cat([signal, *(product(each, signal.flatten(1)).view_as(signal) for each in supports)], dim=1)


def recur(
    gates: StepMap, candidate: StepMap, supports: list[Float[Tensor, "node node"]]
) -> list[Float[Tensor, "node term batch"]]:
    """The `spread` state after each step."""
    given = (*gates, *candidate, *supports)
    return list(_ThroughTime.apply(*given)) if eager_cpu(gates.drive) else [step.terms for step in _unroll(*given)]


class _Step(NamedTuple):
    gates: Tensor  # reset, then keep
    gated: Tensor  # the state after the reset gate, spread
    fresh: Tensor
    terms: Tensor  # the new state, spread


def _unroll(
    to_gates: Tensor, on_gates: Tensor, to_candidate: Tensor, on_candidate: Tensor, *supports: Tensor
) -> Iterator[_Step]:
    first, *later = zip(to_gates.unbind(2), to_candidate.unbind(2), strict=True)
    gates, fresh = first[0].sigmoid(), tanh(first[1])  # the state starts at zero
    state = fresh * (1 - gates.chunk(2, dim=1)[1])
    terms = spread(state, supports)
    yield _Step(gates, torch.zeros_like(terms), fresh, terms)
    for gate_drive, candidate_drive in later:
        gates = product(on_gates, terms).add_(gate_drive).sigmoid_()
        reset, keep = gates.chunk(2, dim=1)
        gated = spread(reset * state, supports)
        fresh = tanh(product(on_candidate, gated).add_(candidate_drive))
        state = torch.lerp(fresh, state, keep)
        terms = spread(state, supports)
        yield _Step(gates, gated, fresh, terms)


class _ThroughTime(torch.autograd.Function):
    """Autograd would add up a gradient the size of the weights at every step. Here one product covers all steps."""

    @staticmethod
    def forward(ctx: Any, *given: Tensor) -> tuple[Tensor, ...]:
        steps = list(_unroll(*given))
        ctx.length = len(steps)
        ctx.save_for_backward(*chain(*steps), given[1], *given[3:])
        return tuple(step.terms for step in steps)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        saved = iter(ctx.saved_tensors)
        steps = [_Step(*islice(saved, len(_Step._fields))) for _ in range(ctx.length)]
        on_gates, on_candidate, *supports = (each.mT.contiguous() for each in saved)
        units, by_supports = steps[0].fresh.shape[1], [torch.zeros_like(each) for each in supports]

        def gather(by_terms: Tensor, terms: Tensor) -> Tensor:
            """The gradient of the signal that was spread into `terms`."""
            own, *heard = by_terms.split(units, dim=1)
            for part, support, total in zip(heard, supports, by_supports, strict=True):
                multiply(part.flatten(1), terms[:, :units].flatten(1).T, total, add=True)
                multiply(support, part.flatten(1), own.flatten(1), add=True)
            return own

        earlier = [torch.zeros_like(steps[0].terms), *(step.terms for step in steps[:-1])]
        by_terms, by_gates, by_candidate = gradients[-1].contiguous().clone(), [], []
        for time, step in reversed(list(enumerate(steps))):
            before, (reset, keep) = earlier[time][:, :units], step.gates.chunk(2, dim=1)
            by_state, by_gate = gather(by_terms, step.terms), torch.empty_like(step.gates)
            by_before = by_state * keep
            by_candidate.append(torch.ops.aten.tanh_backward(by_state - by_before, step.fresh))
            by_reset_state = gather(multiply(on_candidate, by_candidate[-1]), step.gated) if time else before
            torch.mul(by_reset_state, before, out=by_gate[:, :units])
            torch.mul(by_state, before - step.fresh, out=by_gate[:, units:])
            by_gates.append(torch.ops.aten.sigmoid_backward.grad_input(by_gate, step.gates, grad_input=by_gate))
            if time:
                by_terms = multiply(on_gates, by_gate).add_(gradients[time - 1])
                by_terms[:, :units].add_(by_before.addcmul_(by_reset_state, reset))
        gated = [step.gated for step in steps]
        return *_over_time(by_gates[::-1], earlier), *_over_time(by_candidate[::-1], gated), *by_supports


def _over_time(by_results: list[Tensor], features: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The gradients of a `StepMap`, from those of its results and what its weights multiplied."""
    by_drive = torch.stack(by_results, dim=2)
    return by_drive, multiply(by_drive.flatten(2), torch.cat(features, dim=2).mT)

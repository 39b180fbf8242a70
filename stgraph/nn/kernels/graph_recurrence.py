"""Backpropagation through time for the graph GRU, written by hand."""

from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from stgraph.nn.graph_recurrence import GRUStep, unroll
from stgraph.nn.kernels.product import multiply


class ThroughTime(torch.autograd.Function):
    """Autograd would add up a gradient the size of the weights at every step. Here one product covers all steps."""

    @staticmethod
    def forward(ctx: Any, *given: Tensor) -> tuple[Tensor, ...]:
        steps = list(unroll(*given))
        ctx.length = len(steps)
        ctx.save_for_backward(*chain(*steps), given[1], *given[3:])
        return tuple(step.terms for step in steps)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        saved = iter(ctx.saved_tensors)
        steps = [GRUStep(*islice(saved, len(GRUStep._fields))) for _ in range(ctx.length)]
        on_gates, on_candidate, *supports = (each.mT.contiguous() for each in saved)
        units, grad_supports = steps[0].candidate.shape[1], [torch.zeros_like(each) for each in supports]

        def gather(grad_terms: Tensor, terms: Tensor) -> Tensor:
            """The gradient of the signal that was spread into `terms`."""
            own, *propagated = grad_terms.split(units, dim=1)
            for part, support, total in zip(propagated, supports, grad_supports, strict=True):
                multiply(part.flatten(1), terms[:, :units].flatten(1).T, total, add=True)
                multiply(support, part.flatten(1), own.flatten(1), add=True)
            return own

        earlier = [torch.zeros_like(steps[0].terms), *(step.terms for step in steps[:-1])]
        grad_terms, grad_gates, grad_candidate = gradients[-1].contiguous().clone(), [], []
        for time, step in reversed(list(enumerate(steps))):
            before, (reset, update) = earlier[time][:, :units], step.gates.chunk(2, dim=1)
            grad_state, grad_gate = gather(grad_terms, step.terms), torch.empty_like(step.gates)
            grad_before = grad_state * update
            grad_candidate.append(torch.ops.aten.tanh_backward(grad_state - grad_before, step.candidate))
            grad_reset_state = gather(on_candidate @ grad_candidate[-1], step.gated) if time else before
            torch.mul(grad_reset_state, before, out=grad_gate[:, :units])
            torch.mul(grad_state, before - step.candidate, out=grad_gate[:, units:])
            grad_gates.append(torch.ops.aten.sigmoid_backward.grad_input(grad_gate, step.gates, grad_input=grad_gate))
            if time:
                grad_terms = (on_gates @ grad_gate).add_(gradients[time - 1])
                grad_terms[:, :units].add_(grad_before.addcmul_(grad_reset_state, reset))
        gated = [step.gated for step in steps]
        return *_over_time(grad_gates[::-1], earlier), *_over_time(grad_candidate[::-1], gated), *grad_supports


def _over_time(grad_results: list[Tensor], features: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The gradients of a `StepMap`, from those of its results and what its weights multiplied."""
    grad_drive = torch.stack(grad_results, dim=2)
    return grad_drive, grad_drive.flatten(2) @ torch.cat(features, dim=2).mT

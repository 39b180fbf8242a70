import copy

import torch

from stgraph.training.optimiser import AdamW


def test_it_takes_the_steps_of_torchs_class_and_decays_only_matrices():
    torch.manual_seed(0)
    ours = torch.nn.Linear(3, 2)
    theirs, inputs = copy.deepcopy(ours), torch.randn(5, 3)
    ours.idle = torch.nn.Parameter(torch.ones(2, 2))
    optimiser = AdamW(ours, weight_decay=0.3)
    reference = torch.optim.AdamW(
        [{"params": [theirs.weight]}, {"params": [theirs.bias], "weight_decay": 0}], 0.1, weight_decay=0.3
    )
    for _ in range(10):
        for model in (ours, theirs):
            model.zero_grad()
            model(inputs).sin().sum().backward()
        optimiser.step(0.1)
        reference.step()
    torch.testing.assert_close((ours.weight, ours.bias), (theirs.weight, theirs.bias))
    assert (ours.idle == 1).all()

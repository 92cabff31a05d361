from copy import deepcopy

import torch

from ntlstream.models.fit import WEIGHT_DECAY, fit


def test_the_steps_are_those_of_torchs_own_optimiser():
    torch.manual_seed(0)
    ours, x = torch.nn.Linear(3, 2), torch.randn(8, 3)
    ours.unused = torch.nn.Parameter(torch.ones(2))
    theirs = deepcopy(ours)
    optimiser = torch.optim.AdamW(theirs.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    steps = fit(ours, lambda: ours(x).square().sum(), steps=40, learning_rate=0.1)
    for rate in (0.025, 0.05, 0.075, 0.1):  # the warm-up
        next(steps)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        theirs(x).square().sum().backward()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())

"""A local loss on your own layers: each block learns from its own SimCLR loss, and no gradient leaves a block."""

import torch
from torch import Tensor, nn

from neaw_kernels.losses import simclr_loss

torch.manual_seed(0)
things = torch.randn(10, 8)


def views(ids: Tensor) -> Tensor:
    """Noisy views of some things: 8 inputs show the thing, and 24 larger ones distract."""
    return torch.cat([things[ids] + 0.2 * torch.randn(len(ids), 8), 3 * torch.randn(len(ids), 24)], 1)


blocks = nn.Sequential(*(nn.Sequential(nn.Linear(inputs, 64), nn.ReLU()) for inputs in (32, 64)))


def neighbour_accuracy() -> float:
    ids = torch.randint(10, (500,))
    with torch.no_grad():
        z = nn.functional.normalize(blocks(views(ids)))
    return (ids[(z @ z.T).fill_diagonal_(-1).argmax(1)] == ids).float().mean().item()


before = neighbour_accuracy()
optimizer = torch.optim.Adam(blocks.parameters(), lr=0.01)
for _ in range(150):
    ids = torch.randint(10, (96,))  # equal ids mark views of one thing; groups may differ in size
    z = views(ids)
    optimizer.zero_grad()
    for block in blocks:
        z = block(z.detach())  # the detach keeps the learning local
        simclr_loss(z, groups=ids, temperature=0.5).loss.backward()
    optimizer.step()
after = neighbour_accuracy()

print(f"a view's nearest neighbour shows the same thing: {before:.0%} before, {after:.0%} after")
assert after > 0.9 > before

"""The ops inside your own training loop: prototypes learn by NeAW, and a linear head by backpropagation."""

import torch

import neaw_kernels as nk

torch.manual_seed(0)


def batch(clouds: int = 16, points: int = 128) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Padded clouds of unequal size, each stretched along the axis that its label names."""
    labels = torch.randint(3, (clouds,))
    stretch = 0.2 + 0.4 * torch.eye(3)[labels]
    lengths = torch.randint(points // 2, points + 1, (clouds,))
    return torch.randn(clouds, points, 3) * stretch[:, None], lengths, labels


weight = torch.randn(32, 3)  # [K, D], as in nn.Linear
residual = torch.zeros_like(weight)  # keeps the part of each step that float32 would round away
head = torch.nn.Linear(32, 3)
optimiser = torch.optim.Adam(head.parameters(), lr=0.02)

for _ in range(200):
    x, lengths, labels = batch()
    # One call finds the winners and moves the prototypes. Its outputs come from the weights before the step.
    out = nk.wta_step(x, weight, lr=0.1, lengths=lengths, residual=residual)
    loss = torch.nn.functional.cross_entropy(head(out.nearest_dist), labels)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

x, lengths, labels = batch(clouds=300)
accuracy = (head(nk.wta(x, weight, lengths).nearest_dist).argmax(1) == labels).float().mean()
print(f"accuracy on new clouds: {accuracy:.1%}")
assert accuracy > 0.95

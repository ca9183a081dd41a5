"""A new learning rule with no C++: a function from each cloud's win counts to a gate."""

import torch

import neaw
from neaw.data import Preprocessing, load_dataset
from neaw.training import EncoderTrainer, build_encoder, measure_activity


def soft_gate(counts: torch.Tensor) -> torch.Tensor:
    """NeAW's gate is the sign of a neuron's shortfall from its fair share. This one also heeds the size."""
    fair_share = counts.sum(-1, keepdim=True) / counts.shape[-1]
    return torch.tanh(1 - counts / fair_share)


points = load_dataset("shapes", Preprocessing(points=128)).train.points
settings = neaw.Settings(widths=(32, 64), epochs=2)

encoder = build_encoder(settings, in_features=3, gate=soft_gate)
before = measure_activity(encoder, points)[-1]
EncoderTrainer(encoder, points, settings).run()
after = measure_activity(encoder, points)[-1]

print(f"activity variance: {before.variance:.3f} -> {after.variance:.3f}")
print(f"live neurons: {before.live_neurons} -> {after.live_neurons}")
assert after.variance > before.variance

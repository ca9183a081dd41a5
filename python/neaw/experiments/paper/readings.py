"""Other readings of the paper's "neuron activity" than ours, which is a neuron's wins within one cloud."""

from functools import partial

import torch
from torch import Tensor

import neaw_kernels as nk
from neaw.baselines.no_wta import share_gate
from neaw.layers import WTALayer
from neaw.model.encoder import Encoder
from neaw.model.point_model import build_encoder
from neaw.settings import Settings
from neaw_kernels.rules import activity_gate


def batch_gate(counts: Tensor, a: float = 1.0, b: float = 1.0) -> Tensor:
    """NeAW's gate from the wins over the whole batch."""
    return activity_gate(counts.sum(0, keepdim=True).expand_as(counts), a, b)


class FiringLayer(WTALayer):
    """Counts a win only if its output is above 0. The fair share is still that of all the cloud's points."""

    @torch.no_grad()
    def delta(
        self, x: Tensor | nk.OneHot | nk.WTAOutput, lengths: Tensor | None = None, *, check_finite: bool = True
    ) -> tuple[nk.WTAOutput, Tensor, Tensor]:
        out = self(x, lengths)
        fired = torch.zeros_like(out.counts).scatter_add_(1, out.winner.clamp(min=0), (out.value > 0).long())
        gate = share_gate(fired, out.counts.sum(1, keepdim=True), self.a, self.b)
        x = x.code if isinstance(x, nk.WTAOutput) else x
        return out, *nk.wta_delta(x, self.weight, out, gate=gate, lengths=lengths, check_finite=check_finite)


def build_reading(settings: Settings, in_features: int, activity: str) -> Encoder:
    """The untrained encoder of `settings`, with activity read as "wins", "batch wins" or "firing"."""
    if activity == "wins":
        return build_encoder(settings, in_features)
    # With any gate the encoder steps layer by layer, through `delta`.
    encoder = build_encoder(settings, in_features, partial(batch_gate, a=settings.a, b=settings.b))
    if activity == "firing":
        for number, weight in enumerate(encoder.weights):
            layer = FiringLayer(weight.shape[1], len(weight), a=settings.a, b=settings.b, gate=activity_gate)
            layer.load_state_dict({"weight": weight})
            encoder.layers[number] = layer
    return encoder

"""The self-supervised baseline's decoder and loss."""

import torch
from torch import Tensor, nn

import neaw_kernels as nk


def chamfer_loss(clouds: Tensor, others: Tensor) -> Tensor:
    """The mean squared distance from each point of `[B, N, D]` to the nearest of `[B, K, D]`, plus the reverse.

    One fused sweep finds both, with no distance matrix.
    """
    out = nk.wta(clouds, others)
    return out.winner_dist.square().mean() + out.nearest_dist.square().mean()


class Decoder(nn.Sequential):
    """Maps features `[B, in_features]` to 256 points, by three rounds of upsampling and deconvolution.

    The paper gives only the size, 263,539 parameters; on its 1024 features this one has 264,099.
    """

    def __init__(self, in_features: int = 1024, columns: int = 3, *, generator: torch.Generator | None = None) -> None:
        if in_features % 4:
            raise ValueError(f"the decoder reads its input as a 2 x 2 image, but {in_features} is no multiple of 4")
        layers: list[nn.Module] = [nn.Unflatten(1, (in_features // 4, 2, 2))]
        for inputs, outputs in ((in_features // 4, 96), (96, 48), (48, columns)):
            deconvolution, bound = nn.ConvTranspose2d(inputs, outputs, 3, padding=1), (9 * inputs) ** -0.5
            for parameter in deconvolution.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=generator)
            layers += [nn.Upsample(scale_factor=2), deconvolution, nn.ReLU()]
        super().__init__(*layers[:-1])

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).flatten(2).transpose(1, 2)

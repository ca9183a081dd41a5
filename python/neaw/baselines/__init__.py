"""The paper's network without winner-take-all, trained by backpropagation, as an autoencoder, or by NeAW."""

from neaw.baselines.autoencoder import Decoder, chamfer_loss
from neaw.baselines.dense import DenseEncoder
from neaw.baselines.descent import Descent, train_autoencoder, train_supervised
from neaw.baselines.no_wta import train_without_wta

__all__ = [
    "Decoder",
    "DenseEncoder",
    "Descent",
    "chamfer_loss",
    "train_autoencoder",
    "train_supervised",
    "train_without_wta",
]

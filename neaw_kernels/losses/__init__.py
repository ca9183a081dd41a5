"""Layer-local self-supervised losses with closed-form gradients."""

from neaw_kernels.losses import reference
from neaw_kernels.losses.functional import LocalLoss, clapp_loss, lpl_loss, simclr_loss

__all__ = ["LocalLoss", "clapp_loss", "lpl_loss", "reference", "simclr_loss"]

"""Layer-local self-supervised losses with closed-form gradients."""

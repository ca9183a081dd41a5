"""The RHM network as plain dense tensors, for autograd."""

from contextlib import contextmanager

import torch


@contextmanager
def float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def patches_of(z, layer):
    return z.reshape(len(z), -1, layer.weight.shape[0] * layer.weight.shape[1])


def affine(layer, z):
    return patches_of(z, layer) @ layer.weight.flatten(0, 1) + (0 if layer.bias is None else layer.bias)


def activations(network, codewords, detach=False):
    """Each hidden layer's output `[B, T, C]`."""
    z, outputs = network.symbols[codewords], []
    for layer in network.hidden:
        z = affine(layer, z.detach() if detach else z).relu()
        z = z if layer.mean is None else (z - layer.mean) / layer.scale
        outputs.append(z)
    return outputs

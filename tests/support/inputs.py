"""Random inputs for the WTA ops."""

import torch
from hypothesis import strategies as st

import neaw_kernels as nk

RULES = ["neaw", "hebb", "oja", "grossberg", "kmeans"]
KINDS = ["narrow", "wide", "one-hot"]
INPUTS = {"narrow": 3, "wide": 19, "one-hot": 11}


def layer(kind, clouds=3, points=70, neurons=13, inputs=None, dtype=torch.float32):
    """An input and a weight. One-hot values are of both signs, and a fifth are 0."""
    inputs = inputs or INPUTS[kind]
    weight = torch.randn(neurons, inputs, dtype=dtype)
    if kind != "one-hot":
        return torch.randn(clouds, points, inputs, dtype=dtype), weight
    value = torch.randn(clouds, points, dtype=dtype) * (torch.rand(clouds, points) > 0.2)
    return nk.OneHot(torch.randint(inputs, (clouds, points)), value), weight / inputs**0.5


def stack(kind="narrow", clouds=3, points=70, widths=(9, 17, 33), dtype=torch.float32):
    """An input and weights of nearly equal norms, so that many neurons win."""
    x, first = layer(kind, clouds, points, widths[0], dtype=dtype)
    shapes = zip(widths[1:], widths, strict=False)
    return x, [first, *(torch.nn.functional.normalize(torch.randn(shape, dtype=dtype)) for shape in shapes)]


def each(x, function):
    """`function` of a dense input, or of both parts of a one-hot one."""
    return nk.OneHot(*map(function, x)) if isinstance(x, nk.OneHot) else function(x)


def floats(x):
    return x.value if isinstance(x, nk.OneHot) else x


def with_floats(x, values):
    return nk.OneHot(x.index, values) if isinstance(x, nk.OneHot) else values


def poison_padding(x, lengths):
    for cloud, length in enumerate(lengths.tolist()):
        floats(x)[cloud, length:] = torch.nan
        if isinstance(x, nk.OneHot):
            x.index[cloud, length:] = -(2**40)


def copies(tensors):
    return [tensor.detach().clone() for tensor in tensors]


def assert_same_bits(actual, expected):
    torch.testing.assert_close(list(actual), list(expected), rtol=0, atol=0)


@st.composite
def layers(draw):
    """An input, a weight and maybe lengths, of any kind, shape and arithmetic."""
    torch.manual_seed(draw(st.integers(0, 2**20)))
    kind = draw(st.sampled_from(KINDS))
    inputs = draw({"narrow": st.integers(1, 4), "wide": st.integers(5, 70), "one-hot": st.integers(1, 70)}[kind])
    clouds, points, neurons = draw(st.integers(1, 4)), draw(st.integers(1, 150)), draw(st.integers(1, 100))
    x, weight = layer(kind, clouds, points, neurons, inputs, draw(st.sampled_from([torch.float32, torch.float64])))
    lengths = torch.randint(points + 1, (clouds,)) if draw(st.booleans()) else None
    if lengths is not None:
        poison_padding(x, lengths)
    return x, weight, lengths

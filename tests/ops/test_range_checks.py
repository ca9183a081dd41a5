"""The scan behind every check of values finds one bad entry wherever it lies, and none on padding."""

import pytest
import torch

from neaw_kernels.checks import values
from neaw_kernels.structures import Points

LENGTHS = torch.tensor([30_001, 0, 12_345])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.int32])
def test_one_bad_entry(set_threads, dtype, threads):
    set_threads(threads)
    tensor = torch.ones(3, 30_001, 2, dtype=dtype)
    points = Points(tensor, None, LENGTHS)
    if dtype.is_floating_point:
        bad_values = [torch.nan, torch.inf, -torch.inf, 2e15, -2e15]
    else:
        bad_values = [-1, 8, torch.iinfo(dtype).min, torch.iinfo(dtype).max]

    def check():
        return (
            values.magnitudes("t", tensor, points)
            if dtype.is_floating_point
            else values.integers("t", tensor, 0, 7, points)
        )

    for bad in bad_values:
        tensor[1], tensor[2, 12_345:] = bad, bad
        check()
        for place in [(0, 0, 0), (0, 30_000, 1), (2, 0, 0), (2, 12_344, 1)]:
            tensor[place] = bad
            with pytest.raises(ValueError, match=r"t\[{}, {}, {}\] is".format(*place)):
                check()
            tensor[place] = 7

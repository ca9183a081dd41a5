import numpy as np
import pytest
import torch

from neaw import PointEncoder
from neaw.model import clouds
from neaw.model.features import Activity, extract_features, measure_activity


@pytest.fixture
def encoder(monkeypatch):
    monkeypatch.setattr(clouds, "MAX_BLOCK_CLOUDS", 3)
    return PointEncoder(3, (6, 9), init="equal-norm")


def test_blocks_give_the_features_of_one_batch(encoder):
    x = torch.randn(10, 16, 3)
    torch.testing.assert_close(extract_features(encoder, x.double().numpy()), encoder(x))
    assert extract_features(encoder, x[:0]).shape == (0, 9)


def test_activity_counts_wins_over_the_whole_set(encoder):
    x = torch.randn(10, 16, 3)
    x[:, :3] = 0  # Wins with the value 0.
    for activity, out in zip(measure_activity(encoder, x), encoder.layer_outputs(x), strict=True):
        winners, firing = out.winner.numpy().ravel(), out.winner[out.value > 0].numpy()
        assert len(firing) < len(winners)
        assert activity.variance == pytest.approx(1 - np.sum((np.bincount(winners) / len(winners)) ** 2))
        assert activity.firing_variance == pytest.approx(1 - np.sum((np.bincount(firing) / len(firing)) ** 2))
        assert activity.live_neurons == len(set(winners))


def test_a_silent_layer_has_no_variance():
    assert Activity(torch.tensor([2, 2]), torch.tensor([0, 0])).firing_variance == 0


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e20])
def test_the_bad_cloud_is_named(encoder, value):
    x = np.zeros((10, 4, 3), np.float32)
    x[7, 1, 2] = value
    with pytest.raises(ValueError, match="cloud 7 "):
        extract_features(encoder, x)

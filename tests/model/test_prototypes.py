"""The encoder of the preset `best`."""

import math

import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch.testing import assert_close

import neaw
import neaw_kernels as nk
from neaw.model import prototypes
from neaw.model.descriptors import describe
from neaw.model.layout import Layout
from neaw.training import EncoderTrainer, build_encoder
from support.toy_clouds import rods, small_best


def drawn_encoder(x, **changes):
    encoder = build_encoder(small_best(**changes), x.shape[2]).double()
    encoder.draw([x], torch.Generator().manual_seed(0))
    return encoder


def inputs_of(encoder, x):
    world, radial = describe(x, None, encoder.layout, encoder.radii, encoder.axes)
    return [world, world, radial, radial]


def test_a_world_descriptor_holds_place_moments_and_other_columns():
    x = torch.rand(2, 30, 4, dtype=torch.float64)
    (descriptors,) = describe(x, None, Layout(3), [0.7], ["world"])
    _, offset, diagonal, others = nk.local_moments(x[..., :3], [0.7])[:, :, 0].split([1, 3, 3, 3], 2)
    shape = torch.cat([diagonal, others * 2**0.5], 2) * 0.6 / (diagonal.sum(2, keepdim=True) + 0.02)
    assert_close(descriptors, torch.cat([0.55 * x[..., :3], offset, shape, x[..., 3:]], 2))


@pytest.mark.parametrize("mirror", [1, -1])
def test_radial_descriptors_ignore_turns_and_mirrors_but_not_tilts(mirror):
    x, layout = torch.rand(2, 30, 6, dtype=torch.float64), Layout.of(6, "xyz,normals")
    cos, sin = math.cos(1), math.sin(1)
    turn = torch.tensor([[cos, sin, 0], [-sin * mirror, cos * mirror, 0], [0, 0, 1]], dtype=torch.float64)

    def described(matrix):
        return describe(x @ torch.block_diag(matrix, matrix), None, layout, [0.4, 0.8], ["radial", "world"])

    (radial, world), turned, tilted = map(described, (torch.eye(3).double(), turn, turn.roll((1, 1), (0, 1))))
    assert_close(turned[0], radial)
    assert not torch.allclose(turned[1], world, atol=0.1) and not torch.allclose(tilted[0], radial, atol=0.1)


def test_the_features_match_their_formulas():
    x = torch.rand(3, 40, 3, dtype=torch.float64)
    encoder = drawn_encoder(torch.rand(2, 40, 3, dtype=torch.float64))
    expected = []
    for weight, descriptors in zip(encoder.weights, inputs_of(encoder, x), strict=True):
        offsets = descriptors[:, :, None] - weight.detach()
        distances = offsets.norm(dim=3)
        won = torch.nn.functional.one_hot(distances.argmin(2), len(weight)).double()
        residuals = (won[..., None] * offsets).sum(1) / (won.sum(1) + 40 / 256)[..., None]
        expected += [residuals.flatten(1)] if len(weight) == 4 else [(-2 * distances.amin(1)).exp(), won.mean(1).sqrt()]
    assert_close(encoder(x), torch.cat(expected, 1))
    assert encoder.out_features == encoder(x).shape[1]


def test_a_padded_batch_gives_each_clouds_own_features(monkeypatch):
    monkeypatch.setattr(prototypes, "CACHED_POINTS", 60)
    x, lengths = torch.rand(5, 30, 3, dtype=torch.float64), torch.tensor([30, 7, 0, 1, 19])
    encoder = drawn_encoder(torch.rand(2, 40, 3, dtype=torch.float64))
    alone = [encoder(cloud[:length]) for cloud, length in zip(x, lengths, strict=True)]
    x[torch.arange(30) >= lengths[:, None]] = torch.nan
    assert_close(encoder(x, lengths), torch.stack(alone))
    assert encoder(x[:0]).shape == (0, encoder.out_features)


def test_a_step_moves_each_prototype_towards_the_mean_of_its_points():
    x = torch.rand(4, 40, 3, dtype=torch.float64)
    encoder = drawn_encoder(x)
    expected = []
    for weight, descriptors in zip(encoder.weights, inputs_of(encoder, x), strict=True):
        points, start = descriptors.flatten(0, 1), weight.detach().clone()
        winners = torch.cdist(points, start).argmin(1)
        for neuron, prototype in enumerate(start):
            won = points[winners == neuron]
            prototype += 0.5 * min(1, len(won) * len(start) / len(points)) * (won.mean(0) - prototype)
        expected.append(start)
    encoder.step(x, 0.5)
    assert_close([weight.detach() for weight in encoder.weights], expected)


def test_learning_brings_the_prototypes_nearer_to_the_points():
    x, errors = torch.rand(12, 40, 3), []
    for epochs in (0, 1):
        encoder = build_encoder(small_best(), 3)
        EncoderTrainer(encoder, x, small_best(epochs=epochs)).run()
        pairs = zip(inputs_of(encoder, x), encoder.weights, strict=True)
        errors.append(torch.stack([torch.cdist(points, weight).amin(2).square().mean() for points, weight in pairs]))
    assert (errors[1] < 0.8 * errors[0]).all()


@pytest.mark.parametrize(("columns", "scaling"), [(None, "ball"), ("xy", "centre")])
def test_the_estimator_takes_the_preset_and_its_file_loads(tmp_path, columns, scaling):
    (clouds, labels), (new, new_labels) = rods(30), rods(15, seed=1)
    options = {"widths": (4, 8), "epochs": 1, "batch_size": 2, "columns": columns, "scaling": scaling}
    estimator = clone(neaw.NeAWClassifier(preset="best", random_state=0, **options)).fit(clouds, labels)
    assert estimator.score(new, new_labels) > 0.9
    assert len(estimator.get_feature_names_out()) == estimator.transform(new).shape[1] == 2 * (4 * 30 + 8 + 8)
    estimator.save(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(neaw.load(tmp_path).predict_proba(new), estimator.predict_proba(new))


def test_bad_clouds_are_named_and_change_nothing():
    x = torch.rand(2, 40, 3, dtype=torch.float64)
    encoder = drawn_encoder(x)
    before = encoder(x)
    with pytest.raises(ValueError, match=r"expected \[B, N, 3\]"):
        encoder(x[..., :2])
    with pytest.raises(ValueError, match="inf"):
        encoder.step(x / 0, 0.5)
    assert torch.equal(encoder(x), before)

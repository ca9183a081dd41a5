import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from neaw.data import CloudDataset, Preprocessing, Split, prepare_clouds, resolve_preprocessing
from neaw.model.clouds import Clouds
from neaw.training import Training
from support.toy_clouds import small_best, small_settings


def turned_about(axis, clouds, angles):
    matrices = Rotation.from_euler(axis, angles[:, None]).as_matrix()
    return np.einsum("mab,mnvb->mnva", matrices, clouds.reshape(*clouds.shape[:2], -1, 3)).reshape(clouds.shape)


@pytest.mark.parametrize("scaling", ["ball", "box", "centre"])
def test_a_turned_cloud_is_the_raw_one_turned_about_its_up_axis_and_then_prepared(scaling):
    rng = np.random.default_rng(0)
    raw, angles = rng.normal(size=(4, 20, 6)), rng.uniform(0, 7, 4)
    raw[..., 3:] /= np.linalg.norm(raw[..., 3:], axis=2, keepdims=True)
    preprocessing = Preprocessing(columns="xyz,normals", up_axis="y", scaling=scaling)
    clouds = Clouds(prepare_clouds(raw, preprocessing)).turned(torch.tensor(angles), preprocessing)
    expected = prepare_clouds(turned_about("y", raw, angles), preprocessing)
    np.testing.assert_allclose(clouds.select(torch.tensor([3, 0])).read(), expected[[3, 0]], atol=1e-5)


def test_an_unscaled_cloud_turns_where_it_stands():
    square = torch.tensor([[[9.0, 4], [11, 4], [11, 6], [9, 6]]])
    turned = Clouds(square).turned(torch.tensor([torch.pi / 2]), Preprocessing(scaling="none")).read()
    torch.testing.assert_close(turned, square.roll(-1, 1))


@pytest.mark.parametrize("settings", [small_settings, lambda **changes: small_best(axes="world", **changes)])
def test_rotations_teach_that_the_heading_does_not_matter(settings):
    # In training, rods lie along x and walls face along x. So the heading alone tells them apart, until they turn.
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    train, test = rng.normal(size=(2, 40, 32, 3)) * np.array([[8, 1, 1], [1, 8, 6]])[labels, None]
    test = turned_about("z", test, np.full(40, np.pi / 2))
    preprocessing = resolve_preprocessing(train, Preprocessing())
    splits = [Split(prepare_clouds(clouds, preprocessing), labels) for clouds in (train, test)]
    dataset = CloudDataset(*splits, ["rod", "wall"], preprocessing)
    aligned, turned = (Training(dataset, settings(rotations=copies), "cpu").run().metrics() for copies in (0, 6))
    assert turned["test_accuracy"] >= 0.9 > aligned["test_accuracy"]

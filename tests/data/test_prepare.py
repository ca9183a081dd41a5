import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

from neaw.data import Preprocessing, image_to_cloud, load_dataset, load_files, prepare_clouds, resolve_preprocessing
from support.clouds import as_text, random_cloud, write


def prepared(cloud, **settings):
    return prepare_clouds([cloud], Preprocessing(**settings))[0]


def test_settings_survive_json():
    settings = Preprocessing(np.int64(5), ["xyz", "normals"], "Y", "center", 3)
    assert Preprocessing(**json.loads(json.dumps(dataclasses.asdict(settings)))) == settings


@pytest.mark.parametrize(
    ("name", "value"),
    [("points", value) for value in (0, 2.5, True, 10**12)]
    + [("columns", value) for value in ("", "x", "x,x,y", "intensity,x,y", "0,,1", "0,1,-1", "0-2", 3)]
    + [("up_axis", "w"), ("scaling", "unit"), ("seed", -1), ("seed", None)],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        Preprocessing(**{name: value})


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [("ball", [0.6, 0.8, 0]), ("box", [0.75, 1, 0]), ("centre", [3, 4, 0]), ("none", [7, 9, 1])],
)
def test_scalings(scaling, expected):
    np.testing.assert_allclose(prepared([[1, 1, 1], [2, 2, 1], [7, 9, 1]], scaling=scaling)[-1], expected, rtol=1e-6)


def test_survey_coordinates_keep_their_centimetres():
    cloud = random_cloud() * 0.08
    np.testing.assert_allclose(prepared(cloud + np.array([500_000, 5_000_000, 300])), prepared(cloud), atol=1e-6)


def test_integers_do_not_overflow():
    cloud = np.array([[32767, 0, 0], [-32767, 0, 0]], np.int16)
    assert prepared(cloud).tolist() == [[1, 0, 0], [-1, 0, 0]]


def test_one_repeated_point_stays_finite():
    assert not prepared(np.ones((4, 3))).any()


@pytest.mark.parametrize("points", [7, 20, 50])
def test_resampling_uses_all_points_equally(points):
    cloud = np.arange(60.0).reshape(20, 3)
    uses = np.bincount(prepared(cloud, points=points, scaling="none")[:, 0].astype(int) // 3, minlength=20)
    assert uses.sum() == points
    assert uses.max() - uses.min() <= 1


def test_the_seed_chooses_the_sample():
    cloud = random_cloud(100)
    assert not np.array_equal(prepared(cloud, points=10, seed=1), prepared(cloud, points=10, seed=2))


def test_default_size_is_the_data_s_own_only_if_all_agree():
    assert resolve_preprocessing([random_cloud(9), random_cloud(9)], Preprocessing()).points == 9
    assert resolve_preprocessing([random_cloud(9), random_cloud(8)], Preprocessing()).points == 1024


@pytest.mark.parametrize("axis", ["x", "y", "z", "-x", "-y", "-z"])
def test_up_axis_rotates_points_and_normals_without_mirroring(axis):
    turned = prepared(np.hstack([np.eye(3), np.eye(3)]), up_axis=axis, scaling="none", columns="normals")
    assert turned["xyz".index(axis[-1]), 2] == (-1 if "-" in axis else 1)
    assert np.linalg.det(turned[:, :3]) == 1
    np.testing.assert_array_equal(turned[:, :3], turned[:, 3:])


@pytest.mark.parametrize("top", [1, 255, 65535])
@pytest.mark.parametrize("layout", ["c", "ic", "cn", "nc"])
def test_unnamed_colours_and_normals_are_found(layout, top):
    parts = {"c": np.tile([top, 0.6 * top, 0.2 * top], (20, 1)), "n": np.tile([0, 0.6, 0.8], (20, 1))}
    cloud = np.hstack([random_cloud(), *(parts.get(key, np.full((20, 1), 9)) for key in layout)])
    np.testing.assert_allclose(prepared(cloud, columns="xyz,colour")[0, 3:], [1, 0.6, 0.2])
    if "n" in layout:
        np.testing.assert_allclose(prepared(cloud, columns="xyz,normals")[0, 3:], [0, 0.6, 0.8])
    else:
        with pytest.raises(ValueError, match="no clear normals"):
            prepared(cloud, columns="xyz,normals")


def test_only_coordinates_are_scaled():
    cloud = random_cloud(columns=5)
    expected = np.hstack([prepared(cloud[:, :2]), cloud[:, 4:]])
    np.testing.assert_array_equal(prepared(cloud, columns="x,y,4"), expected)


def test_nan_points_are_dropped_and_counted(caplog):
    cloud = random_cloud()
    holed = np.insert(cloud, [0, 5], [1, np.nan, 1], axis=0)
    np.testing.assert_array_equal(prepared(holed, points=20), prepared(cloud))
    assert "dropped 2 NaN points from 1 of 1" in caplog.text


def test_all_bad_clouds_are_listed():
    clouds = [random_cloud(), np.empty((0, 3)), random_cloud(columns=2), np.full((3, 3), np.nan), [[0, np.inf, 0]]]
    with pytest.raises(ValueError, match=r"(?s)4 of 5.*1: holds no points.*2: has 2-D.*3: .*NaN.*4: .*infinite"):
        prepare_clouds(clouds, Preprocessing())


def test_a_flat_model_refuses_solid_input():
    with pytest.raises(ValueError, match="3-D points where 2-D"):
        prepare_clouds([random_cloud()], resolve_preprocessing([random_cloud(columns=2)], Preprocessing()))


@pytest.mark.parametrize(
    ("clouds", "message"),
    [(np.ones((5, 3)), "expected clouds"), (np.ones((2, 3, 100)), "transpose"), ([], "no clouds")],
)
def test_wrong_shapes(clouds, message):
    with pytest.raises(ValueError, match=message):
        prepare_clouds(clouds, Preprocessing())


def test_input_is_not_modified():
    clouds = random_cloud()[None]
    prepare_clouds(clouds, Preprocessing())
    np.testing.assert_array_equal(clouds[0], random_cloud())


def test_every_route_gives_the_same_bits(tmp_path):
    clouds = np.array([random_cloud(40, seed=seed) for seed in range(3)])
    settings = Preprocessing(points=16, seed=4)
    paths = [write(tmp_path / "set" / f"{index}.csv", as_text(cloud, ",")) for index, cloud in enumerate(clouds)]
    np.savez(tmp_path / "set.npz", train_points=clouds)
    expected = prepare_clouds(clouds, settings)
    np.testing.assert_array_equal(prepare_clouds(list(clouds[::-1]), settings)[::-1], expected)
    np.testing.assert_array_equal(load_files(paths[::-1], settings)[::-1], expected)
    np.testing.assert_array_equal(load_dataset(tmp_path / "set", settings).train.points, expected)
    np.testing.assert_array_equal(load_dataset(tmp_path / "set.npz", settings).train.points, expected)


def test_image_to_cloud_has_y_upwards():
    assert image_to_cloud(np.array([[0, 255], [200, 20]], np.uint8)).tolist() == [[1, 1], [0, 0]]


def test_importing_brings_no_heavy_library():
    code = "import sys, neaw.data; print(*{'torch', 'trimesh', 'sklearn', 'h5py', 'laspy', 'pooch'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()

import gzip
import shutil
import struct
import zipfile

import h5py
import numpy as np
import pytest

from neaw.data import Preprocessing, find_files, load_dataset, prepare_clouds
from support.clouds import as_text, off_text, random_cloud, write

RAW = Preprocessing(scaling="none")


def write_marked(root, names):
    """Each file's points all equal its position in `names`, so that a loaded cloud tells its file."""
    for mark, name in enumerate(names):
        write(root / name, as_text(np.full((4, 3), mark)))
    return root


def contents(dataset, split):
    split = getattr(dataset, split)
    names = [*dataset.class_names, None]
    return {int(cloud[0, 0]): names[label] for cloud, label in zip(split.points, split.labels, strict=True)}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("pattern", ["{c}/{s}/{n}", "{s}/{c}/{n}", "Set/{c}/{s}/batch/{n}", "A/B/{s}/{c}/{n}"])
def test_folders_with_splits(tmp_path, pattern, zipped):
    files = [
        ("chair", "train", "a.xyz"),
        ("椅子", "Train", "é.TXT"),
        ("chair", "test", "a.csv"),
        ("椅子", "TEST", "b.pts"),
    ]
    root = write_marked(tmp_path / "data", [pattern.format(c=c, s=s, n=n) for c, s, n in files])
    for name in (".DS_Store", "._a.xyz", "README.txt", "readme", "Thumbs.db", "photo.jpg"):
        write(root / pattern.format(c="chair", s="train", n=name), b"\0junk")
    for name in ("__MACOSX/chair/train/a.xyz", ".git/a.txt", "metadata.csv", "LICENSE.txt"):
        write(root / name, b"\0junk")
    dataset = load_dataset(shutil.make_archive(root, "zip", root) if zipped else root, RAW)
    assert contents(dataset, "train") == {0: "chair", 1: "椅子"}
    assert contents(dataset, "test") == {2: "chair", 3: "椅子"}
    assert any("1 .jpg" in note for note in dataset.notes)


def test_class_folders_get_a_seeded_stratified_split(tmp_path):
    names = [f"a/{i}.xyz" for i in range(20)] + [f"b/{i}.xyz" for i in range(5)] + ["c/0.xyz"]
    root = write_marked(tmp_path / "one", names)
    dataset = load_dataset(root, RAW)
    train, test = contents(dataset, "train"), contents(dataset, "test")
    assert sorted(test.values()) == ["a"] * 4 + ["b"]
    assert train | test == {mark: name[0] for mark, name in enumerate(names)}
    assert len(train) + len(test) == len(names)
    assert contents(load_dataset(shutil.copytree(root, tmp_path / "two"), RAW), "test") == test
    assert contents(load_dataset(root, Preprocessing(scaling="none", seed=1)), "test") != test


def test_validation_files_stand_in_for_missing_test_files(tmp_path):
    root = write_marked(tmp_path, ["train/a/0.xyz", "val/A/0.xyz"])
    assert contents(load_dataset(root, RAW), "test") == {1: "a"}
    write(root / "test/a/0.xyz", as_text(np.full((4, 3), 2)))
    dataset = load_dataset(root, RAW)
    assert contents(dataset, "test") == {2: "a"}
    assert "left out 1 files in val/A" in dataset.notes


def test_files_alone_are_unlabelled(tmp_path):
    dataset = load_dataset(write_marked(tmp_path, ["a.txt", "b.xyz"]), RAW)
    assert contents(dataset, "train") == {0: None, 1: None}
    assert dataset.class_names == []
    assert dataset.test.points.shape == (0, 4, 3)


def test_unlabelled_files_join_training_but_never_from_the_test_split(tmp_path):
    names = ["set/a/train/0.xyz", "set/a/test/0.xyz", "set/unlabeled/0.xyz", "set/loose.xyz", "more/x/0.xyz"]
    dataset = load_dataset(write_marked(tmp_path, names) / "set", RAW, unlabelled=[tmp_path])
    assert contents(dataset, "train") == {0: "a", 2: None, 3: None, 4: None}
    assert len(dataset.train) == 4


def test_linked_folders_are_followed_once(tmp_path):
    write_marked(tmp_path, ["set/a/0.xyz", "elsewhere/0.xyz"])
    (tmp_path / "set/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set")
    assert contents(load_dataset(tmp_path / "set", RAW), "train") == {0: "a", 1: "b"}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/train/0.xyz", "b/0.xyz"], r"(?s)in neither.*b/0\.xyz"),
        (["train/a/0.xyz", "test/b/0.xyz"], "'b' has test files but no training files"),
        (["one/a/train/0.xyz", "two/a/train/0.xyz"], "too deep"),
        (["a/0.jpg"], r"no meshes or clouds \(only 1 \.jpg\)"),
    ],
)
def test_unclear_layouts_are_refused(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        load_dataset(write_marked(tmp_path, names))


def test_all_bad_files_are_listed_at_once(tmp_path):
    write(tmp_path / "a/good.off", off_text())
    write(tmp_path / "a/cut.off", off_text()[:60])
    write(tmp_path / "b/empty.ply", "")
    (tmp_path / "b/link.off").symlink_to(tmp_path / "gone")
    for _ in range(2):  # The second time, from the cache.
        with pytest.raises(ValueError, match="3 of 4") as error:
            load_dataset(tmp_path)
        for fault in ("cut.off: truncated", "empty.ply: the file is empty", "link.off: No such file"):
            assert fault in str(error.value)


def test_one_odd_size_among_many_resamples_all(tmp_path):
    for index in range(30):
        write(tmp_path / f"{index:02}.npy", random_cloud(9 if index == 29 else 10))
    assert load_dataset(tmp_path).train.points.shape == (30, 1024, 3)


def test_a_missing_path_names_the_built_in_sets(tmp_path):
    with pytest.raises(FileNotFoundError, match="modelnet10"):
        load_dataset(tmp_path / "nowhere")


def test_a_damaged_archive_is_named(tmp_path):
    path = tmp_path / "set.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("box.off", off_text())
    whole = path.read_bytes()
    for content in (whole[:-30], whole.replace(b"3.0", b"4.0", 1)):
        with pytest.raises(ValueError, match=r"set\.zip.*damaged"):
            load_dataset(write(path, content))


def test_find_files_expands_folders(tmp_path):
    write_marked(tmp_path, ["set/b/1.xyz", "set/a/2.xyz", "set/a/README.txt", "one.xyz"])
    expected = [tmp_path / name for name in ("one.xyz", "set/a/2.xyz", "set/b/1.xyz")]
    assert find_files([tmp_path / "one.xyz", tmp_path / "set"]) == expected


def test_modelnet_resampled(tmp_path):
    names = ["night_stand/night_stand_0001.txt", "night_stand/night_stand_0002.txt", "car/car_0001.txt"]
    root = write_marked(tmp_path / "modelnet40_normal_resampled", names)
    lists = {"40_train": "car_0001\nnight_stand_0001\n", "10_train": "night_stand_0001\r\n", "40_shape_names": "car\n"}
    for name, content in (lists | dict.fromkeys(["10_test", "40_test"], "night_stand_0002\n")).items():
        write(root / f"modelnet{name}.txt", content)
    write(root / "filelist.txt", "\n".join(names))
    dataset = load_dataset(tmp_path, RAW)
    assert contents(dataset, "train") == {0: "night_stand", 2: "car"}
    assert contents(dataset, "test") == {1: "night_stand"}
    assert contents(load_dataset(root / "modelnet10_train.txt", RAW), "train") == {0: "night_stand"}


@pytest.mark.parametrize("zipped", [False, True])
def test_modelnet_hdf5(tmp_path, zipped):
    root = tmp_path / "modelnet40_ply_hdf5_2048"
    write(root / "shape_names.txt", "airplane\nbed\n")
    write(root / "train_files.txt", "".join(f"data/{root.name}/ply_data_train{i}.h5\n" for i in range(2)))
    for mark, part in enumerate(["train0", "train1", "test0"]):
        with h5py.File(root / f"ply_data_{part}.h5", "w") as file:
            file.create_dataset("data", data=np.full((1, 8, 3), mark, np.float32), compression="gzip")
            file["normal"], file["label"] = np.tile([0.0, 1, 0], (1, 8, 1)), np.array([[mark % 2]], np.uint8)
    source = shutil.make_archive(root, "zip", tmp_path, root.name) if zipped else root
    dataset = load_dataset(source, Preprocessing(scaling="none", columns="xyz,normals", up_axis="y"))
    assert contents(dataset, "train") == {0: "airplane", 1: "bed"}
    assert contents(dataset, "test") == {2: "airplane"}
    assert dataset.train.points[0, 0, 3:].tolist() == [0, 0, 1]


def test_point_mnist_from_idx_and_npz(tmp_path):
    images, labels = np.zeros((2, 28, 28), np.uint8), np.array([7, 1], np.uint8)
    images[0, 3, 5:9] = images[1, 10:12, 4] = 255
    for split, pack, suffix in (("train", gzip.compress, ".gz"), ("t10k", bytes, "")):
        write(tmp_path / f"{split}-images-idx3-ubyte{suffix}", pack(struct.pack(">4I", 2051, 2, 28, 28) + images.data))
        write(tmp_path / f"{split}-labels-idx1-ubyte{suffix}", pack(struct.pack(">2I", 2049, 2) + labels.data))
    np.savez(tmp_path / "m.npz", train_images=images, train_labels=labels, test_images=images, test_labels=labels)
    for source in (tmp_path, tmp_path / "m.npz"):
        dataset = load_dataset(source, RAW)
        assert [dataset.class_names[label] for label in dataset.test.labels] == ["7", "1"]
        assert dataset.train.points.shape == (2, 256, 2)
        assert np.unique(dataset.test.points[1], axis=0).tolist() == [[4, 16], [4, 17]]


MARKED = np.arange(3)[:, None, None] * np.ones((3, 4, 3), np.int16)


def load_npz(tmp_path, **changes):
    arrays = {"train_points": MARKED, "train_labels": [0, 1, 0], "test_points": MARKED[:1], "test_labels": [1]}
    np.savez_compressed(tmp_path / "set.npz", **{k: v for k, v in (arrays | changes).items() if v is not None})
    return load_dataset(tmp_path / "set.npz", RAW)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"class_names": [b"cat", b"ant"]}, ["cat", "ant", "cat"]),
        ({"train_points": np.asfortranarray(MARKED, np.float16)}, ["0", "1", "0"]),
        ({"train_labels": [[10.0], [1.0], [-1.0]]}, ["10", "1", None]),
        ({"train_labels": ["é", "b", "é"], "test_labels": ["b"]}, ["é", "b", "é"]),
        ({"test_points": None, "test_labels": None}, ["0", "1", "0"]),
        ({"test_points": np.empty((0, 4, 3)), "test_labels": []}, ["0", "1", "0"]),
    ],
)
def test_npz(tmp_path, changes, expected):
    dataset = load_npz(tmp_path, **changes)
    assert contents(dataset, "train") == dict(enumerate(expected))
    assert list(contents(dataset, "test").values()) == [expected[1]] * len(dataset.test)
    assert (dataset.train.points.dtype, dataset.train.labels.dtype) == (np.float32, np.int64)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_points": None}, "has no train_points"),
        ({"test_labels": None}, "has no test_labels"),
        ({"train_labels": [0, 1]}, "train_labels: expected a label for each of 3"),
        ({"train_labels": [0, 0.5, 1]}, "label 1 is 0.5"),
        ({"class_names": ["one"]}, "below the 1 class names"),
        ({"class_names": np.array(["a", "b"], object)}, "pickled"),
        ({"train_points": MARKED[0]}, "train_points: must have the shape"),
        ({"train_points": np.where(MARKED == 2, np.inf, 0)}, r"train_points\[2\]: point 0 is infinite"),
        ({"test_points": MARKED[:1, :, :2]}, r"test_points\[0\]: has 2-D"),
    ],
)
def test_bad_npz(tmp_path, changes, message):
    with pytest.raises(ValueError, match=f"set.npz: .*{message}"):
        load_npz(tmp_path, **changes)


def test_shapes_are_balanced_distinct_and_repeatable():
    dataset, again = (load_dataset("shapes", Preprocessing(points=32)) for _ in range(2))
    assert np.bincount(dataset.train.labels).tolist() == [100] * len(dataset.class_names)
    assert len(dataset.class_names) >= 8
    assert len({cloud.tobytes() for cloud in [*dataset.train.points, *dataset.test.points]}) == 1300
    np.testing.assert_array_equal(dataset.test.points, again.test.points)
    np.testing.assert_allclose(np.linalg.norm(dataset.train.points, axis=2).max(axis=1), 1, rtol=1e-6)


def test_a_few_tables_beside_the_classes_are_lists_and_many_are_clouds(tmp_path):
    root = write_marked(tmp_path, ["top/a/0.txt", "top/b/0.txt"])
    write(root / "top/labels.csv", "file,class\n0.txt,a\n")
    dataset = load_dataset(root, RAW)
    assert contents(dataset, "train") == {0: "a", 1: "b"}
    assert "labels.csv" in dataset.notes[0]
    write_marked(root / "top", ["labels.csv", *(f"{index}.txt" for index in range(11))])
    assert len(load_dataset(root, RAW).train) == 14


def test_missing_returns_make_clouds_unequal_by_every_route(tmp_path):
    holed = MARKED.astype(float)
    holed[1, 0] = np.nan
    points = load_npz(tmp_path, train_points=holed).train.points
    assert points.shape == (3, 1024, 3)
    np.testing.assert_array_equal(points, prepare_clouds(holed, RAW))

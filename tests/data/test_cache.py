import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from neaw.data import Preprocessing, load_dataset, reading
from support.clouds import BOX_VERTICES, off_text, random_cloud, write

SETTINGS = Preprocessing(points=16, dimensions=3)


@pytest.fixture
def folder(tmp_path):
    for index in range(6):
        write(tmp_path / "set" / f"{index}.off", off_text(BOX_VERTICES * [index + 1, 1, 1]))
    return tmp_path / "set"


@pytest.fixture
def reads(monkeypatch):
    names, read_shape = [], reading.read_shape
    monkeypatch.setattr(
        reading, "read_shape", lambda file: names.append(os.path.basename(file.name)) or read_shape(file)
    )
    return names


def points(source, settings=SETTINGS):
    return load_dataset(source, settings).train.points


def test_a_second_load_reads_no_file_and_maps_the_cache(folder, reads):
    first = points(folder, Preprocessing())
    reads.clear()
    second = points(folder, Preprocessing())
    assert not reads
    assert isinstance(second, np.memmap)
    assert not second.flags.writeable
    np.testing.assert_array_equal(first, second)


def test_a_change_that_keeps_size_and_time_is_seen(folder, reads, cache):
    before = points(folder)
    kept, path = np.array(before), folder / "2.off"
    status = path.stat()
    write(path, (folder / "5.off").read_bytes())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    reads.clear()
    np.testing.assert_array_equal(points(folder), kept[[0, 1, 5, 3, 4, 5]])
    assert reads == ["2.off"]
    np.testing.assert_array_equal(before, kept)
    assert len(list(cache.rglob("*.clouds"))) == 1


def test_added_removed_and_renamed_files(folder):
    before = points(folder)
    (folder / "1.off").unlink()
    (folder / "0.off").rename(folder / "9.off")
    shutil.copy(folder / "4.off", folder / "1b.off")
    np.testing.assert_array_equal(points(folder), before[[4, 2, 3, 4, 5, 0]])


def test_a_changed_archive_is_seen(folder):
    before = points(shutil.make_archive(folder, "zip", folder))
    shutil.copy(folder / "4.off", folder / "0.off")
    np.testing.assert_array_equal(points(shutil.make_archive(folder, "zip", folder)), before[[4, 1, 2, 3, 4, 5]])


def test_other_settings_get_other_clouds(folder):
    assert not np.array_equal(points(folder), points(folder, Preprocessing(points=16, dimensions=3, seed=1)))


def test_the_size_is_resolved_again_after_a_change(tmp_path):
    write(tmp_path / "a.npy", random_cloud(10))
    assert points(tmp_path, Preprocessing()).shape == (1, 10, 3)
    write(tmp_path / "b.npy", random_cloud(11))
    assert points(tmp_path, Preprocessing()).shape == (2, 1024, 3)


def test_counts_of_dropped_points_come_from_the_cache_too(tmp_path):
    write(tmp_path / "a.npy", np.insert(random_cloud(), [1, 2, 3], np.nan, axis=0))
    for _ in range(2):
        assert load_dataset(tmp_path).notes == ["dropped 3 NaN points from 1 of 1 clouds"]


def test_after_a_fault_only_the_mended_file_is_read(folder, reads):
    write(folder / "3.off", "OFF\n")
    with pytest.raises(ValueError, match=r"3\.off"):
        points(folder)
    write(folder / "3.off", (folder / "5.off").read_bytes())
    reads.clear()
    mended = points(folder)
    assert reads == ["3.off"]
    np.testing.assert_array_equal(mended[3], mended[5])


@pytest.mark.parametrize("kept", [slice(0), slice(500), slice(8, None)])
def test_a_damaged_cache_is_rebuilt(folder, cache, kept):
    expected = np.array(points(folder))
    (path,) = cache.rglob("*.clouds")
    path.write_bytes(path.read_bytes()[kept])
    np.testing.assert_array_equal(points(folder), expected)


def test_unused_stores_are_deleted(folder, cache):
    points(folder)
    (old,) = cache.rglob("*.clouds")
    os.utime(old, (0, 0))
    points(folder, Preprocessing(points=8))
    assert not old.exists()


def test_without_a_writable_cache_loading_works_and_says_so(folder, tmp_path, monkeypatch):
    expected = points(folder)
    monkeypatch.setenv("NEAW_CACHE_DIR", str(write(tmp_path / "a file", "")))
    dataset = load_dataset(folder, SETTINGS)
    np.testing.assert_array_equal(dataset.train.points, expected)
    assert "NEAW_CACHE_DIR" in dataset.notes[-1]


def test_loads_at_the_same_time_read_each_file_once(folder, reads):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(points, [folder] * 3))
    assert len(reads) == 6
    np.testing.assert_array_equal(results[0], results[2])


def test_workers_give_the_same_bits_and_faults(folder, reads, monkeypatch):
    expected = points(folder)
    reads.clear()
    monkeypatch.setenv("NEAW_WORKERS", "2")
    monkeypatch.setattr(reading, "_WORK_A_WORKER", 1)
    monkeypatch.setattr(reading, "_WORK_A_JOB", 1)
    archive = shutil.make_archive(folder, "zip", folder)
    np.testing.assert_array_equal(load_dataset(archive, SETTINGS, progress=True).train.points, expected)
    for name in ("1.off", "4.off"):
        write(folder / name, "")
    with pytest.raises(ValueError, match=r"(?s)1\.off.*4\.off"):
        points(folder)
    assert not reads

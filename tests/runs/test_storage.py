import json

import pytest

from neaw.storage import METRICS_FILE, atomic_write, prepare_run_directory, write_json


def test_the_file_appears_only_when_complete(tmp_path):
    path = tmp_path / "new" / "plot.png"
    with atomic_write(path) as temporary:
        temporary.write_text("whole")
        assert temporary.suffix == ".png"
        assert not path.exists()
    assert path.read_text() == "whole"
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "metrics.json"
    write_json(path, {"accuracy": 0.5})
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_text("{")
        raise KeyboardInterrupt
    assert json.loads(path.read_text()) == {"accuracy": 0.5}
    assert list(tmp_path.iterdir()) == [path]


def test_a_finished_run_is_replaced_only_on_request(tmp_path):
    folder = prepare_run_directory(tmp_path / "run")
    prepare_run_directory(folder)
    write_json(folder / METRICS_FILE, {})
    with pytest.raises(FileExistsError, match="--overwrite"):
        prepare_run_directory(folder)
    prepare_run_directory(folder, overwrite=True)
    assert (folder / METRICS_FILE).exists()

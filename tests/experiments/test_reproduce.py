import json

import pytest
from typer.testing import CliRunner

from neaw.cli import build_app
from neaw.experiments.registry import available
from neaw.experiments.reproductions import _rhm, rhm_sample_size


def reproduce(*arguments):
    return CliRunner().invoke(build_app(), ["reproduce", *map(str, arguments)], catch_exceptions=False)


def test_without_a_name_all_are_listed():
    lines = reproduce().output.splitlines()
    assert [line.split()[0] for line in lines] == list(available()) and all(len(line.split()) > 3 for line in lines)


@pytest.mark.parametrize("name", [name for name in available() if name.startswith("rhm-")])
def test_the_quick_size_writes_its_figure_and_numbers_and_is_not_run_twice(name, tmp_path, monkeypatch):
    table = reproduce(name, "--quick", "--out", tmp_path).stdout
    assert "untrained" in table and "nan" not in table
    assert (tmp_path / f"{name}-quick.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / f"{name}-quick.json").read_text())["numbers"]
    monkeypatch.delattr(_rhm, "train")
    monkeypatch.setattr("neaw.plotting.save_figure", lambda *_: None)
    assert reproduce(name, "--quick", "--out", tmp_path).stdout == table


@pytest.mark.parametrize(
    ("shape", "needed", "tried"),
    [
        ((3, 6), 2, [2, 4]),
        ((3, 6), 4, [2, 4]),
        ((3, 6), 10, [4, 8, 10]),
        ((3, 6), 99, [4, 8, 10, 20]),
        ((2, 8), 8, [4]),
    ],
)
def test_the_search_brackets_the_smallest_size_and_skips_impossible_ones(shape, needed, tried):
    cell = {"method": "clapp", "levels": shape[0], "vocab": shape[1], "tried": []}
    while multiple := rhm_sample_size._next_multiple(cell):
        cell["tried"].append([multiple, float(multiple < needed)])
    assert sorted(multiple for multiple, _ in cell["tried"]) == tried


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["figure-9"], "choose one of"),
        (["rhm-ica", "--data", "shapes"], "takes no --data"),
        (["rhm-ica", "--seeds", 0], "at least 1"),
        (["rhm-ica", "--schedule", "paper"], "only one schedule"),
        (["table1", "--schedule", "long"], "choose one of short, paper"),
    ],
)
def test_bad_requests_name_their_cause(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        reproduce(*arguments, "--out", tmp_path)

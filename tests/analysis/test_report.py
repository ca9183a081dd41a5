import json
import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
from typer.testing import CliRunner

from neaw.cli import build_app
from support.toy_clouds import SMALL_OPTIONS, rods

NAMES = ["<script>document.title='changed'</script>", '"><img src=x> & $\\x$', "椅子"]


def neaw(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def train(folder, *options, labelled=True):
    (points, labels), (test_points, test_labels) = rods(45), rods(15, seed=1)
    test_labels[0] = 2
    labelled_part = {"train_labels": labels, "test_points": test_points, "test_labels": test_labels}
    np.savez(folder / "rods.npz", train_points=points, **(labelled_part | {"class_names": NAMES} if labelled else {}))
    neaw("train", "--data", folder / "rods.npz", "--out", folder / "run", *SMALL_OPTIONS, *options)
    return folder / "run"


def report(run, *options):
    neaw("report", run, *options)
    return (run / "report.html").read_text(encoding="utf-8")


def confusion(page):
    body = re.search(r'class="confusion".*?<tbody>(.*?)</table>', page)[1]
    rows = re.findall(r"<th>\d+: (.*?)</th>(.*?)</tr>", body)
    counts = [[int(count or 0) for count in re.findall(r">(\d*)</td>", row)] for _, row in rows]
    return [unescape(name) for name, _ in rows], np.array(counts)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = train(tmp_path_factory.mktemp("report"))
    report(folder)
    return folder


def test_the_page_is_self_contained_and_agrees_with_the_run(run):
    page = (run / "report.html").read_text(encoding="utf-8")
    names, counts = confusion(page)
    assert names == NAMES and counts.sum(1).tolist() == [4, 5, 6]
    assert counts.trace() / 15 == pytest.approx(json.loads((run / "metrics.json").read_text())["test_accuracy"])
    assert "<script" not in page and page.count("<img") == page.count('src="data:image/png') == 3
    assert page.count("<svg") == 12 * 3 and len(re.findall(r"M-?\d+ -?\d+h0", page)) == 12 * 3 * 32


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_class_names_as_text(run, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}", (run / "report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=600).stdout
    assert "<title>Run run</title>" in page and confusion(page)[0] == NAMES


def test_a_validation_run_is_shown_on_its_own_split_wherever_the_data_went(tmp_path):
    np.savez(tmp_path / "extra.npz", train_points=rods(9, seed=2)[0])
    run = train(tmp_path, "--validation", 0.4, "--unlabelled", tmp_path / "extra.npz")
    moved = (tmp_path / "rods.npz").rename(tmp_path / "moved.npz")
    with pytest.raises(FileNotFoundError, match="--data"):
        report(run)
    page, metrics = report(run, "--data", moved), json.loads((run / "metrics.json").read_text())
    counts = confusion(page)[1]
    assert counts.sum() == 18 and counts.trace() / 18 == pytest.approx(metrics["validation_accuracy"])


def test_an_encoder_without_labels_gets_a_page(tmp_path):
    page = report(train(tmp_path, labelled=False))
    assert "no labels" in page and "<svg" in page


def test_bad_requests_name_their_cause_and_lose_nothing(run, tmp_path):
    with pytest.raises(FileNotFoundError, match="no finished run"):
        report(tmp_path)
    with pytest.raises(FileExistsError, match="--overwrite"):
        report(run, "--out", run / "metrics.json")
    points, labels = rods(45)
    np.savez(tmp_path / "other.npz", train_points=points, train_labels=labels, class_names=list("abc"))
    with pytest.raises(ValueError, match="does not know"):
        report(run, "--data", tmp_path / "other.npz")

"""The benchmark matrix runs, resumes and reports. It checks for itself that each baseline does our job."""

import json
import subprocess
import sys
from pathlib import Path

FIRST = "wta B=1 N=32 D=2 K=2"
SMALL = r"N=32 D=2 K=2|_loss T=1 B=32 C=16|apply_delta D=3|wta_delta hebb B=4|own gate|growth of wta B=1 N=10{3,4} D=3"


def test_small_cells_are_measured_and_a_finished_one_is_kept(tmp_path):
    options = ["--out", str(tmp_path), "--against", "eager", "--rounds", "1", "--resume", "--only"]
    script = f"from bench.matrix.__main__ import main; main({[*options, FIRST]}); main({[*options, SMALL]})"
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(FIRST) == 1
    cells = json.loads((tmp_path / "matrix.json").read_text())["cells"]
    assert FIRST in cells
    assert {cell["group"] for cell in cells.values()} == {"forward", "update", "backward", "loss", "layer"}
    page = (tmp_path / "matrix.md").read_text(encoding="utf-8")
    for name, cell in cells.items():
        assert cell["series"] or (cell["seconds"]["eager"] > 0 and f"| {name} |" in page)
    assert "N=10,000" in page
    assert (tmp_path / "matrix.png").read_bytes().startswith(b"\x89PNG")

import pytest

from neaw.experiments.sweep import open_sweep


def test_an_interrupted_sweep_resumes_and_a_damaged_run_is_repeated(tmp_path):
    calls, stop_at = [], [2]

    def square(number):
        if number in stop_at:
            raise KeyboardInterrupt
        calls.append(number)
        return (number**2,)

    def sweep():
        with open_sweep(tmp_path) as runner:
            return runner.map(square, [{"number": number} for number in range(4)])

    with pytest.raises(KeyboardInterrupt):
        sweep()
    stop_at.clear()
    assert sweep() == sweep() == [[0], [1], [4], [9]] and calls == [0, 1, 2, 3]
    next(tmp_path.iterdir()).write_text('{"resu')
    assert sweep() == [[0], [1], [4], [9]] and len(calls) == 5


def test_equal_jobs_run_once_and_their_results_share_nothing(tmp_path):
    runs = []
    with open_sweep(tmp_path, runs.append) as runner:
        results = runner.map(lambda number: [number], [{"number": number} for number in (1, 2, 1)])
    assert results == [[1], [2], [1]] and results[0] is not results[2] and len(runs) == 2


@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_changed_data_file_is_never_served_stale(tmp_path, whole_folder):
    file = tmp_path / "data" / "points.txt"
    file.parent.mkdir()
    for text in ("one", "three"):
        file.write_text(text)
        with open_sweep(tmp_path / "runs") as runner:
            assert runner.map(lambda data: file.read_text(), [{"data": file.parent if whole_folder else file}]) == [
                text
            ]


def test_a_sweep_that_is_kept_inside_its_data_folder_resumes(tmp_path):
    (tmp_path / "points.txt").write_text("one")
    runs = []
    for _ in range(2):
        with open_sweep(tmp_path / "runs", runs.append) as runner:
            runner.map(lambda data: 1, [{"data": tmp_path}])
    assert len(runs) == 1

"""Runs each page's code blocks from top to bottom, in one folder and one namespace, as a reader would."""

import pytest
import typer

from support import manual, shell

PAGES = [page for page in manual.PAGES if manual.blocks(page)]


@pytest.mark.parametrize("page", PAGES, ids=manual.name)
def test_the_snippets_run(page, readers_folder, on_this_machine, record_property):
    namespace = {"__name__": "__main__"}
    for language, line, text in manual.blocks(page):
        place = f"{manual.name(page)}:{line}"
        if language == "python":
            code = on_this_machine(text)
            exec(compile("\n" * (line - 1) + code, page, "exec"), namespace)  # tracebacks point into the page
            if code != text:
                record_property("not run as written", f"{place}: on the CPU")
        elif language == "sh":
            for command in text.replace("\\\n", " ").splitlines():
                print(f"{place}$ {command}")
                if instead := shell.run(command):
                    record_property("not run as written", f"{place}: {instead}: {command.partition('  #')[0].strip()}")
        else:
            assert language == "text", f"{place}: mark the block as python or sh, or as text if it is no code"


@pytest.mark.parametrize(
    ("command", "error", "cause"),
    [
        ("neaw train --epoch 3", Exception, "--epoch"),
        ("neaw predict missing.safetensors new/*.stl", OSError, "missing"),
        ("neaw doctor | head", AssertionError, "plain command"),
        ("make nothing", AssertionError, "nothing"),
        ("pip install '.[nothing]'", AssertionError, "nothing"),
        ("python tests/gpu/prove.py --nothing", SystemExit, "2"),
        ("cargo build", AssertionError, "cargo"),
    ],
)
def test_a_wrong_command_fails(command, error, cause, readers_folder):
    with pytest.raises(error, match=cause):
        shell.run(command)


def test_a_wrong_value_fails_though_the_quick_run_overrides_its_option(readers_folder):
    with pytest.raises(typer.BadParameter) as refused:
        shell.run("neaw train --epochs three")
    assert refused.value.param.name == "epochs"

"""Runs a command line of the manual in the current folder, as nearly as a test can afford."""

import argparse
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from glob import glob
from unittest import mock

import pytest
import typer

from neaw.cli import build_app
from support.manual import ROOT
from support.two_ranks import torchrun

# Appended to a command once it has been parsed as written. The last use of an option counts.
QUICK = {
    "train": "--epochs 1 --classifier-epochs 1",
    "rhm train": "--steps 2 --probe-size 200 --test-size 200",
    "reproduce": "--quick --seeds 1",
}


def run(line):
    """Programs that the test cannot run to their end return what it did instead."""
    words = shlex.split(line, comments=True)
    if not words:
        return None
    assert not any(re.search(r"^[|&;<>]|[$`]", word) for word in words), "write one plain command a line"
    variables = {}
    while re.match(r"\w+=", words[0]):
        variable, value = words.pop(0).split("=", 1)
        variables[variable] = value
    program, *arguments = [path for word in words for path in sorted(glob(word)) or [word]]
    assert program in PROGRAMS, f"add {program} to PROGRAMS in {__file__}"
    with mock.patch.dict(os.environ, variables):
        return PROGRAMS[program](arguments)


def _quick(arguments):
    command, rest, path = typer.main.get_command(build_app()), list(arguments), []
    while rest and rest[0] in getattr(command, "commands", ()):
        path.append(rest.pop(0))
        command = command.commands[path[-1]]
    if "--help" not in rest:
        command.make_context("neaw", rest)
    return [*arguments, *QUICK.get(" ".join(path), "").split()]


def _neaw(arguments):
    assert not build_app()(_quick(arguments), prog_name="neaw", standalone_mode=False)


def _torchrun(arguments):
    from torch.distributed.run import parse_args

    launch = parse_args(arguments)
    assert launch.module and launch.training_script == "neaw", "only `-m neaw` is run under torchrun"
    finished = torchrun("-m", "neaw", *_quick(launch.training_script_args))
    assert finished.returncode == 0, finished.stderr


def _in_checkout(*command):
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def _make(arguments):
    _in_checkout("make", "--dry-run", *arguments)
    return "dry run"


def _pip(arguments):
    _in_checkout(sys.executable, "-m", "pip", *arguments, "--help")  # pip reads the options in order
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for asked in re.findall(r"\.\[(.*?)\]", " ".join(arguments)):
        assert set(asked.split(",")) <= set(extras), f"{asked} is no extra"
    return "parsed"


def _pytest(arguments):
    _in_checkout(sys.executable, "-m", "pytest", "--collect-only", *arguments)
    return "collected"


class _Parsed(BaseException):
    pass


def _python(arguments):
    if arguments[:2] == ["-m", "neaw"]:
        return _neaw(arguments[2:])
    script, parse = ROOT / arguments[0], argparse.ArgumentParser.parse_args

    def parse_and_stop(*args):
        parse(*args)
        raise _Parsed

    with (
        mock.patch.multiple(sys, argv=[str(script), *arguments[1:]], path=[str(script.parent), *sys.path]),
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
    ):
        if "argparse" not in script.read_text(encoding="utf-8"):
            assert len(arguments) == 1, f"{arguments[0]} takes no arguments"
            if script.parent == ROOT / "examples":
                return "left to test_examples.py"
            runpy.run_path(str(script))
            return "imported"
        with pytest.raises(_Parsed):
            runpy.run_path(str(script), run_name="__main__")
        return "parsed"


PROGRAMS = {"neaw": _neaw, "torchrun": _torchrun, "make": _make, "pip": _pip, "pytest": _pytest, "python": _python}

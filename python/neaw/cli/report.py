"""`neaw report`."""

from pathlib import Path
from typing import Annotated

import typer

from neaw.cli.predict import Device


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    run: Annotated[Path, typer.Argument(help="The folder that `neaw train` wrote.")],
    out: Annotated[Path | None, typer.Option(help="The page to write.", show_default="RUN/report.html")] = None,
    data: Annotated[str | None, typer.Option(help="The data set's path or name.", show_default="the run's")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file that --out names.")] = False,
    device: Device = None,
) -> None:
    """Write one HTML page about a run: its curves, confusion matrix, activity, and clouds coloured by their winners."""
    from neaw.report import write_report

    print(f"wrote {write_report(run, out, data, device, overwrite)}")

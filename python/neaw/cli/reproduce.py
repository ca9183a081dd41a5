"""`neaw reproduce`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from neaw.experiments import registry


def reproduce(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list them all.")] = None,
    out: Annotated[Path, typer.Option(help="Receives the figure, its numbers, and each run.")] = Path("runs/reproduce"),
    quick: Annotated[bool, typer.Option("--quick", help="A small grid, to try the command.")] = False,
    seeds: Annotated[int | None, typer.Option(help="How many seeds each cell gets.")] = None,
    data: Annotated[str | None, typer.Option(help="A data set's path or name, where one is needed.")] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "cpu",
    schedule: Annotated[
        str | None, typer.Option(help="For the NeAW paper: short (the default; minutes) or paper (its own; hours).")
    ] = None,
) -> None:
    """Reproduce a table or figure of a paper. Run it again to resume; under torchrun, the ranks share the runs."""
    if name is None:
        summaries = registry.available()
        width = max(map(len, summaries))
        print("\n".join(f"{each:{width}}  {summary}" for each, summary in summaries.items()))
        return
    source = Path(data) if data is not None and Path(data).exists() else data
    request = registry.Request(quick, seeds, source, device, schedule)
    written = registry.reproduce(name, out, request, log=partial(typer.echo, err=True))
    if written:
        print(written[0].read_text(encoding="utf-8"))
        print("Wrote", ", ".join(map(str, written)))


def register(app: typer.Typer) -> None:
    app.command()(reproduce)

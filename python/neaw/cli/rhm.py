"""`neaw rhm train`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from neaw.rhm.settings import RULES, Settings

Number = TypeVar("Number", int, float)
DATA, NETWORK, TRAINING = "Data", "Network", "Training (defaults depend on the rule; 1,2,3 gives one value a layer)"


def _option(panel: str, text: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **more)


def _per_layer(name: str, text: str | None, kind: Callable[[str], Number]) -> tuple[Number, ...] | None:
    try:
        return None if text is None else tuple(kind(part) for part in text.split(","))
    except ValueError:
        numbers = "whole numbers" if kind is int else "numbers"
        raise ValueError(f"--{name} is {text!r}; expected {numbers} separated by commas") from None


def train(
    rule: Annotated[str, typer.Option(help=f"One of {', '.join(RULES)}.")] = "clapp",
    levels: Annotated[int, _option(DATA, "L, the depth of the hierarchy.")] = 3,
    vocab: Annotated[int, _option(DATA, "v, the features of a level.")] = 6,
    train_size: Annotated[int | None, _option(DATA, "P.", show_default="8 D*, at most 2/3 of all codewords")] = None,
    classes: Annotated[int | None, _option(DATA, "n_c, the objects.", show_default="v")] = None,
    synonyms: Annotated[int | None, _option(DATA, "m, the tuples for one feature.", show_default="v")] = None,
    arity: Annotated[int, _option(DATA, "s, the length of a tuple.")] = 2,
    test_size: Annotated[int, _option(DATA, "At most so many other codewords are the test set.")] = 5000,
    depth: Annotated[int | None, _option(NETWORK, "The number of layers.", show_default="L")] = None,
    width: Annotated[int | None, _option(NETWORK, "c_h: a layer has c_h v^2 channels.", show_default="5")] = None,
    channels: Annotated[str | None, _option(NETWORK, "Each layer's channels, in place of --width.")] = None,
    probe_size: Annotated[
        int, _option(NETWORK, "The probe is fitted on at most so many samples.")
    ] = Settings.probe_size,
    steps: Annotated[str | None, _option(TRAINING, "Updates.")] = None,
    per_class: Annotated[str | None, _option(TRAINING, "A batch's samples of each object.")] = None,
    lr: Annotated[str | None, _option(TRAINING, "The learning rate.")] = None,
    end_to_end: Annotated[bool, _option(TRAINING, "One loss on top, with backpropagation.", "--end-to-end")] = False,
    joint: Annotated[bool, _option(TRAINING, "Train all layers at once, each on its own loss.", "--joint")] = False,
    one_pair: Annotated[bool, _option(TRAINING, "One pair a sample, not all pairs.", "--one-pair")] = False,
    random_negatives: Annotated[
        bool, _option(TRAINING, "CLAPP's negatives may show the same object.", "--random-negatives")
    ] = False,
    temperature: Annotated[float | None, _option(TRAINING, "SimCLR's temperature.")] = None,
    decorrelation: Annotated[str | None, _option(TRAINING, "The weight of LPL's decorrelation.")] = None,
    pretrain: Annotated[float | None, _option(TRAINING, "Backprop first, up to this training accuracy.")] = None,
    seed: Annotated[int, typer.Option(help="Sets the hierarchy, the data and the weights.")] = 0,
    out: Annotated[Path | None, typer.Option(help="The run's folder.", show_default="runs/rhm-RULE-...")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a finished run.")] = False,
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "cpu",
) -> None:
    """Train a network on a Random Hierarchy Model. Under torchrun, the ranks share each batch."""
    if joint and end_to_end:
        raise ValueError("--joint keeps each layer's own loss and --end-to-end drops it; choose one")
    settings = Settings(
        rule=rule,
        levels=levels,
        vocab=vocab,
        classes=classes,
        synonyms=synonyms,
        arity=arity,
        train_size=train_size,
        test_size=test_size,
        probe_size=probe_size,
        seed=seed,
        depth=depth,
        width=width,
        channels=_per_layer("channels", channels, int),
        steps=_per_layer("steps", steps, int),
        per_class=_per_layer("per-class", per_class, int),
        lr=_per_layer("lr", lr, float),
        training="end-to-end" if end_to_end else "joint" if joint else None,
        one_pair=one_pair or None,
        random_negatives=random_negatives or None,
        temperature=temperature,
        decorrelation=_per_layer("decorrelation", decorrelation, float),
        pretrain=pretrain,
    ).resolved()
    out = out or Path("runs", f"rhm-{rule}-L{levels}-v{vocab}-P{settings.train_size}-seed{seed}")
    _run(settings, out, overwrite, device)


def _run(settings: Settings, out: Path, overwrite: bool, device_name: str) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from neaw import distributed, storage
    from neaw.rhm import trainer

    device = distributed.resolve_device(device_name)
    with storage.leave_no_empty_folders(out), distributed.process_group(device):
        storage.prepare_run_directory(out, overwrite)
        first, console = distributed.rank() == 0, Console(stderr=True)
        with Progress(console=console, transient=True, disable=not (first and console.is_terminal)) as progress:
            task = progress.add_task(settings.rule, total=None)

            def show(run: Any) -> None:
                if run.step % 20 == 0:
                    progress.update(task, description=f"{settings.rule}, step {run.step}")

            result = trainer.train(settings, device, data_parallel=True, observer=show)
    if first:
        metrics = result.metrics
        (out / storage.METRICS_FILE).unlink(missing_ok=True)  # an old run's numbers must not vouch for new weights
        result.network.save(out / "network.safetensors")
        storage.write_json(out / storage.METRICS_FILE, metrics)
        print(
            f"test error {metrics['test_error']:.4f}, {metrics['relative_error']:.1%} of chance: "
            f"{'solved' if metrics['solved'] else 'not solved'}, in {metrics['seconds']:.1f} s. Wrote {out}"
        )


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="The Random Hierarchy Model.")
    group.command()(train)
    app.add_typer(group, name="rhm")

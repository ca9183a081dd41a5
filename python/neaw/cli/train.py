"""`neaw train`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from neaw.settings import AXES, FEATURE_SCALINGS, INITS, PRESETS, READOUTS, SCHEDULES, Settings

LIST_OPTIONS = ("--widths", "--hidden", "--lr", "--radii", "--axes", "--readouts")
DATA, ENCODER, CLASSIFIER, BEST = "Data", "Encoder", "Classifier", "Encoder of the preset best"


def register(app: typer.Typer) -> None:
    app.command(cls=_CommandWithLists)(train)


class _CommandWithLists(TyperCommand):
    """Reads `--widths 64 128` as `--widths 64,128`; typer's options take a fixed number of words."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        joined: list[str] = []
        for word in args:
            if len(joined) >= 2 and joined[-2] in LIST_OPTIONS and not word.startswith("-"):
                joined[-1] += f",{word}"
            else:
                joined.append(word)
        return super().parse_args(ctx, joined)


def _option(text: str, panel: str | None = None, default: Any = None, **more: Any) -> Any:
    """`default` is only shown. An option that is left out takes the preset's value."""
    return typer.Option(help=text, rich_help_panel=panel, show_default=default is None or _shown(default), **more)


def _defaults(name: str) -> str:
    """A setting's value under each preset."""
    others = [f"{preset}: {_shown(values[name])}" for preset, values in PRESETS.items() if name in values]
    return "; ".join(filter(None, [_shown(getattr(Settings, name)), *others]))


def _shown(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, tuple) else str(value)


def train(
    data: Annotated[
        str, _option("A folder, a zip or .npz file, or shapes, modelnet10, modelnet40 or mnist.", DATA)
    ] = "shapes",
    unlabelled: Annotated[
        list[Path] | None, _option("A further file or folder for the encoder alone; repeatable.", DATA)
    ] = None,
    points: Annotated[int | None, _option("Points a cloud.", DATA, "the data's own, or 1024")] = None,
    columns: Annotated[str | None, _option("Such as xyz,normals or xyz,colour or 0,1,2.", DATA, "coordinates")] = None,
    up_axis: Annotated[str, _option("The data's upward axis: x, y, z, -x, -y or -z.", DATA)] = "z",
    scaling: Annotated[str, _option("ball, box, centre (keeps the size) or none.", DATA)] = "ball",
    validation: Annotated[
        float | None, _option("Hold out this share of the training clouds; score it instead of the test set.", DATA)
    ] = None,
    rotations: Annotated[
        int | None, _option("Turn the clouds about the up axis; the classifier gets this many copies.", DATA, 0)
    ] = None,
    preset: Annotated[str, _option(f"The network and its recipe: {', '.join(PRESETS)}.")] = "paper",
    seed: Annotated[int, _option("Seeds the weights, the order of the clouds and the validation split.")] = 0,
    out: Annotated[Path | None, _option("The run's folder.", None, "runs/DATA-RULE-seedS, or DATA-best-seedS")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that the folder holds.")] = False,
    device: Annotated[str | None, _option("cpu, cuda or cuda:N.", None, "cuda if there is one")] = None,
    rule: Annotated[
        str | None, _option("neaw, neaw-h, neaw-ah, hebb, oja, grossberg or kmeans.", ENCODER, _defaults("rule"))
    ] = None,
    a: Annotated[float | None, _option("The weight of NeAW's Hebbian steps.", ENCODER, _defaults("a"))] = None,
    b: Annotated[float | None, _option("The weight of NeAW's anti-Hebbian steps.", ENCODER, _defaults("b"))] = None,
    init: Annotated[
        str | None, _option(f"{' or '.join(INITS)}; with best also data.", ENCODER, _defaults("init"))
    ] = None,
    widths: Annotated[
        str | None, _option("Each layer's neurons.", ENCODER, _defaults("widths"), metavar="K...")
    ] = None,
    epochs: Annotated[int | None, _option("0 leaves the encoder untrained.", ENCODER, _defaults("epochs"))] = None,
    batch_size: Annotated[
        int | None, _option("Clouds a step, over all ranks.", ENCODER, _defaults("batch_size"))
    ] = None,
    lr: Annotated[
        str | None,
        _option(
            "One rate, or one a layer.",
            ENCODER,
            f"suits the data's size; best: {PRESETS['best']['lr']}",
            metavar="LR...",
        ),
    ] = None,
    movement: Annotated[
        float | None, _option("lr * steps / points; sets the default rate.", ENCODER, round(Settings.movement, 3))
    ] = None,
    radii: Annotated[
        str | None, _option("Of a point's neighbourhoods.", BEST, _defaults("radii"), metavar="R...")
    ] = None,
    axes: Annotated[
        str | None, _option(f"{', '.join(AXES)} or both.", BEST, _defaults("axes"), metavar="NAME...")
    ] = None,
    readouts: Annotated[
        str | None,
        _option(
            f"For each width: {', '.join(READOUTS)}, or several joined by +.",
            BEST,
            _defaults("readouts"),
            metavar="NAME...",
        ),
    ] = None,
    hidden: Annotated[str | None, _option("Hidden widths.", CLASSIFIER, _defaults("hidden"), metavar="H...")] = None,
    classifier_epochs: Annotated[int | None, _option("Epochs.", CLASSIFIER, _defaults("classifier_epochs"))] = None,
    classifier_batch_size: Annotated[
        int | None, _option("Clouds a step.", CLASSIFIER, _defaults("classifier_batch_size"))
    ] = None,
    classifier_lr: Annotated[float | None, _option("Adam's rate.", CLASSIFIER, _defaults("classifier_lr"))] = None,
    classifier_schedule: Annotated[
        str | None, _option(f"{' or '.join(SCHEDULES)}.", CLASSIFIER, _defaults("classifier_schedule"))
    ] = None,
    classifier_dropout: Annotated[
        float | None, _option("The share of features zeroed in a step.", CLASSIFIER, _defaults("classifier_dropout"))
    ] = None,
    classifier_smoothing: Annotated[
        float | None, _option("Label smoothing.", CLASSIFIER, _defaults("classifier_smoothing"))
    ] = None,
    classifier_scaling: Annotated[
        str | None,
        _option(f"Of the features: {' or '.join(FEATURE_SCALINGS)}.", CLASSIFIER, _defaults("classifier_scaling")),
    ] = None,
) -> None:
    """Learn a point-cloud encoder without labels, then a classifier on it. The same command resumes a killed run."""
    from neaw.data import Preprocessing, load_dataset
    from neaw.distributed import rank
    from neaw.training.run import train_run

    if lr is not None and movement is not None:
        raise ValueError("--lr and --movement both set the rate; give one of them")
    settings = Settings.from_preset(
        preset,
        seed=seed,
        validation=validation,
        widths=_numbers("--widths", widths, int),
        init=init,
        rule=rule,
        a=a,
        b=b,
        epochs=epochs,
        batch_size=batch_size,
        lr=_numbers("--lr", lr, float),
        movement=movement,
        hidden=_numbers("--hidden", hidden, int),
        classifier_epochs=classifier_epochs,
        classifier_batch_size=classifier_batch_size,
        classifier_lr=classifier_lr,
        classifier_schedule=classifier_schedule,
        classifier_dropout=classifier_dropout,
        classifier_smoothing=classifier_smoothing,
        classifier_scaling=classifier_scaling,
        rotations=rotations,
        radii=_numbers("--radii", radii, float),
        axes=_words(axes),
        readouts=_words(readouts),
    )
    preprocessing = Preprocessing(points, columns, up_axis, scaling)
    method = settings.rule if preset == "paper" else preset
    folder = out or Path("runs") / f"{Path(data).resolve().stem}-{method}-seed{seed}"
    metrics = train_run(
        folder,
        lambda: load_dataset(data, preprocessing, unlabelled or (), progress=rank() == 0),
        settings,
        source=str(Path(data).resolve()) if Path(data).exists() else data,
        device=device,
        overwrite=overwrite,
        progress=True,
    )
    if metrics is not None:
        _print_summary(metrics, folder)


def _words(text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()


def _numbers(option: str, text: str | None, kind: type[int] | type[float]) -> list[float] | None:
    words = _words(text)
    try:
        return None if words is None else [kind(word) for word in words]
    except ValueError:
        raise ValueError(f"{option} takes {'whole ' if kind is int else ''}numbers, not {text!r}") from None


def _print_summary(metrics: dict[str, Any], folder: Path) -> None:
    for part in ("test", "validation", "train"):
        if metrics.get(f"{part}_accuracy") is not None:
            print(f"{part} accuracy: {metrics[f'{part}_accuracy']:.2%}")
    print(
        f"activity variance: {metrics['activity_variance']:.4f} over {metrics['live_neurons']} live neurons "
        f"(before learning: {metrics['initial_activity_variance']:.4f} over {metrics['initial_live_neurons']})"
    )
    print(f"wrote {folder} in {metrics['seconds']:.1f} s")

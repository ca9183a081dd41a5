"""The report's sections."""

import os
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from neaw import analysis
from neaw.analysis.plots import draw_class_activity
from neaw.data.columns import parse_columns
from neaw.model.plots import plot_activity
from neaw.plotting import new_figure
from neaw.report import markup
from neaw.report.findings import Findings, examine
from neaw.storage import atomic_write

REPORT_FILE = "report.html"
SAMPLES = 12
MOST_TABULATED_CLASSES = 100
LISTED_CONFUSIONS = 10


def write_report(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    data: str | None = None,
    device: str | None = "cpu",
    overwrite: bool = False,
) -> Path:
    """Write the page for the folder of a `neaw train` run, and return its path: by default `report.html` in there."""
    folder = Path(run)
    target = folder / REPORT_FILE if out is None else Path(out)
    if out is not None and target.is_file() and not overwrite:
        raise FileExistsError(f"{target} exists; choose another --out, or pass --overwrite to replace it")
    found = examine(folder, data, device)
    sections = {
        "Scores": _scores(found),
        "Curves": _curves(found),
        "Confusion matrix": _confusion(found),
        "Activity": _activity(found),
        "Sample clouds": _samples(found),
        "Settings": markup.facts(asdict(found.model.settings).items()),
    }
    with atomic_write(target) as temporary:
        # A name taken from a file may hold bytes that are no text.
        temporary.write_text(markup.document(f"Run {folder.resolve().name}", sections), "utf-8", "replace")
    return target


def _scores(found: Findings) -> str:
    metrics = found.metrics
    accuracies = {name: metrics.get(f"{name}_accuracy") for name in ("test", "validation", "train")}
    rows = [(f"{name} accuracy", f"{value:.2%}") for name, value in accuracies.items() if value is not None]
    for name, prefix in (("activity variance", ""), ("before learning", "initial_")):
        variance, live = metrics[f"{prefix}activity_variance"], metrics[f"{prefix}live_neurons"]
        rows.append((name, f"{variance:.4f} over {live} live neurons"))
    rows += [("trained on", f"{metrics['train_clouds']:,} clouds of {metrics['data']}")]
    rows += [("shown below", f"{len(found.shown.labels):,} {found.part} clouds of {found.data}")]
    return markup.facts(rows)


def _curves(found: Findings) -> str:
    curves = {
        ("encoder epoch", "activity variance"): found.metrics["variance_by_epoch"],
        ("classifier epoch", "training loss"): found.metrics["classifier_loss_by_epoch"],
    }
    curves = {labels: values for labels, values in curves.items() if values}
    if not curves:
        return markup.paragraph("Nothing was trained.")
    figure, axes = new_figure(1, len(curves), panel=(5.0, 3.0))
    for ax, ((across, up), values) in zip(axes.flat, curves.items(), strict=True):
        ax.plot(range(1, len(values) + 1), values, ".-")
        ax.set(xlabel=across, ylabel=up)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return markup.picture(figure, " and ".join(f"{up} by {across}" for across, up in curves))


def _confusion(found: Findings) -> str:
    labels, names = found.shown.labels, found.model.class_names
    if found.predictions is None or not (labels >= 0).any():
        return markup.paragraph("There are no labels to compare with.")
    counts = analysis.confusion_matrix(labels, found.predictions, len(names))
    right, total = int(counts.trace()), int(counts.sum())
    parts = [markup.paragraph(f"{right:,} of {total:,} {found.part} clouds are right ({right / total:.2%}).")]
    if len(names) <= MOST_TABULATED_CLASSES:
        parts += [markup.paragraph("Rows are true classes, and columns predicted ones.")]
        parts += [markup.confusion_table(counts.numpy(), names)]
    worst = counts.clone().fill_diagonal_(0).flatten().topk(min(LISTED_CONFUSIONS, counts.numel()))
    mistakes = [
        (f"{names[pair // len(names)]} taken for {names[pair % len(names)]}", count)
        for count, pair in zip(worst.values.tolist(), worst.indices.tolist(), strict=True)
        if count
    ]
    if mistakes:
        parts += [markup.paragraph("The commonest mistakes:"), markup.facts(mistakes)]
    return "\n".join(parts)


def _activity(found: Findings) -> str:
    encoder, (clouds, labels) = found.model.encoder, found.shown
    layers = analysis.measure_activity(encoder, clouds)
    figure = plot_activity({f"layer {number}": activity for number, activity in enumerate(layers, 1)})
    parts = [markup.picture(figure, "each neuron's share of the wins, layer by layer")]
    if (labels >= 0).any():
        classes = len(found.model.class_names)
        figure, axes = new_figure(panel=(10.0, min(7.0, 1.2 + 0.15 * classes)))
        firing = torch.cat([encoder.firing(block) for block in clouds.blocks()])
        shares = analysis.class_activity(firing, labels, classes)
        draw_class_activity(axes[0, 0], shares, range(classes))
        axes[0, 0].set_ylabel("class")
        figure.colorbar(axes[0, 0].images[0], label="share of its clouds")
        parts.append(markup.picture(figure, "how often each last-layer neuron fires on each class"))
    return "\n".join(parts)


@torch.no_grad()
def _samples(found: Findings) -> str:
    model, rows = found.model, _sample_rows(found.shown.labels)
    points = found.shown.clouds.select(rows).read()
    winners = [out.winner.cpu().numpy() for out in model.encoder.layer_outputs(points)]
    columns = model.preprocessing.columns
    coordinates = points[..., : (parse_columns(columns).coordinates if columns else 0) or 3].cpu().numpy()
    cards = []
    for place, row in enumerate(rows.tolist()):
        label = int(found.shown.labels[row])
        caption = f"cloud {row}" + (f": {model.class_names[label]}" if label >= 0 else "")
        if found.predictions is not None and found.predictions[row] != label:
            caption += f", taken for {model.class_names[found.predictions[row]]}"
        cards.append(markup.sample(coordinates[place], [winner[place] for winner in winners], caption))
    key = markup.paragraph("Each point has the colour of the neuron that wins it, with the first layer on the left.")
    return f'{key}<div class="samples">{"".join(cards)}</div>'


def _sample_rows(labels: Tensor) -> Tensor:
    """The first cloud of each class, then the second, and so on."""
    ordered, order = labels.sort(stable=True)
    place_in_class = torch.arange(len(labels)) - torch.searchsorted(ordered, ordered)
    return order[place_in_class.argsort(stable=True)[:SAMPLES]]

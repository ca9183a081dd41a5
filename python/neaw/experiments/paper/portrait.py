"""What the figures show of one trained encoder, measured together so that it is trained once for all of them."""

from typing import Any

from torch import Tensor

from neaw import analysis
from neaw.experiments.paper.local import start_training
from neaw.experiments.paper.trial import Trial

SHOWN_NEURONS = 48


def portrait(**job: Any) -> dict[str, Any]:
    trial = Trial(**job)
    parts = trial.load()
    encoder, (clouds, labels) = start_training(trial, parts).run().encoder, parts.held_out
    activity = analysis.measure_activity(encoder, clouds)[-1]
    features, weight = analysis.extract_features(encoder, clouds).cpu(), encoder.weights[-1].detach().cpu()
    firing, present = features.any(0), labels.unique()
    knocked = analysis.knock_out(features, labels)
    squares = weight.square().flatten()
    return {
        "wins": activity.wins.tolist(),
        "variance": activity.variance,
        "classes": present.tolist(),
        "class_activity": _rounded(analysis.class_activity(features, labels)[present][:, firing], 2),
        "dissimilarity": _rounded(analysis.class_dissimilarity(features, labels)[present][:, present], 6),
        "knock_out": knocked.change[firing].tolist(),
        "selectivity": _rounded(knocked.selectivity[firing], 4),
        "busiest_weights": _rounded(weight[activity.wins.argsort(descending=True, stable=True)[:SHOWN_NEURONS]], 4),
        "top_weight_share": float(squares.topk(max(1, len(squares) // 100)).values.sum() / squares.sum()),
        "largest_norm": float(weight.norm(dim=1).max()),
    }


def _rounded(values: Tensor, decimals: int) -> list[Any]:
    return values.double().round(decimals=decimals).tolist()

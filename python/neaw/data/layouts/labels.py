"""Labels that come as arrays."""

from collections.abc import Sequence

import numpy as np

from neaw.data.dataset import UNLABELLED


def check_labels(labels: np.ndarray, clouds: int, class_names: Sequence[str] | None) -> np.ndarray:
    """One label a cloud, as int64 or strings. With `class_names`, indices into them."""
    if labels.shape not in ((clouds,), (clouds, 1)):
        raise ValueError(f"expected a label for each of {clouds} clouds, not the shape {list(labels.shape)}")
    labels = labels.ravel()
    if labels.dtype.kind in "SU":
        labels = np.array(as_strings(labels), dtype=str)
        if class_names is None:
            return labels
        if unknown := set(labels.tolist()) - set(class_names):
            raise ValueError(f"the label {min(unknown)!r} is not among the class names")
        index = {name: position for position, name in enumerate(class_names)}
        return np.array([index[label] for label in labels], np.int64)
    if labels.dtype.kind not in "fiub":
        raise ValueError(f"labels must be whole numbers or strings, not {labels.dtype}")
    limit = 2**53 if class_names is None else len(class_names)
    numbers = labels.astype(np.float64)
    bad = ~((numbers >= UNLABELLED) & (numbers < limit) & (numbers == np.round(numbers)))
    if bad.any():
        classes = "from 0" if class_names is None else f"below the {limit} class names"
        raise ValueError(f"label {bad.argmax()} is {labels[bad.argmax()]}; expected a whole number {classes}, or -1")
    return labels.astype(np.int64)


def number_classes(splits: Sequence[np.ndarray]) -> tuple[list[str], list[np.ndarray]]:
    """For labels without names: the values that occur as names, and each split's labels as indices into them."""
    if len({labels.dtype.kind for labels in splits if len(labels)}) > 1:
        raise ValueError("the labels are strings in one split and numbers in another")
    values = sorted({value for labels in splits for value in labels.tolist()} - {UNLABELLED})
    index = {value: position for position, value in enumerate(values)} | {UNLABELLED: UNLABELLED}
    return list(map(str, values)), [np.array([index[value] for value in s.tolist()], np.int64) for s in splits]


def as_strings(array: np.ndarray) -> list[str]:
    return [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in array.ravel()]

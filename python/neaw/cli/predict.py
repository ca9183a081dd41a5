"""`neaw predict` and `neaw embed`."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[Path, typer.Argument(help="A model file, or the folder of a run.")]
Files = Annotated[list[str], typer.Argument(help="Mesh or cloud files.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="cuda if there is one")]

# A name that holds a separator would break the one line a file.
_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})


def register(app: typer.Typer) -> None:
    app.command()(predict)
    app.command()(embed)


def predict(model: Model, files: Files, device: Device = None) -> None:
    """Print each file's path, class and probability, separated by tabs."""
    from neaw import load

    loaded = load(model, device)
    for path, probabilities in zip(files, loaded.predict_proba(files), strict=True):
        name = str(loaded.class_names[probabilities.argmax()])
        print(path.translate(_ESCAPES), name.translate(_ESCAPES), f"{probabilities.max():.4f}", sep="\t")


def embed(
    model: Model,
    files: Files,
    out: Annotated[Path, typer.Option(help="The .npz file to write, with the arrays `features` and `paths`.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    device: Device = None,
) -> None:
    """Write each file's features to an .npz file."""
    import numpy as np

    from neaw import load
    from neaw.storage import atomic_write

    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists; choose another --out, or pass --overwrite to replace it")
    with atomic_write(out) as temporary, temporary.open("wb") as file:
        features = load(model, device).transform(files)
        np.savez(file, features=features, paths=np.array(files))
    print(f"wrote {out}: {features.shape[1]} features for each of {len(files)} files")

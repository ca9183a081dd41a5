"""`neaw predict` and `neaw embed`."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[Path, typer.Argument(help="A model file, or the folder of a run.")]
Files = Annotated[list[str], typer.Argument(help="Mesh or cloud files, or folders of them.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="cuda if there is one")]

# A name that holds a separator would break the one line a file.
_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})


def register(app: typer.Typer) -> None:
    app.command()(predict)
    app.command()(embed)


def predict(model: Model, files: Files, device: Device = None) -> None:
    """Print each file's path, class and probability, separated by tabs."""
    from neaw import load

    loaded, files = load(model, device), _without_folders(files)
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
    from neaw.storage import atomic_write, leave_no_empty_folders

    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists; choose another --out, or pass --overwrite to replace it")
    with leave_no_empty_folders(out.parent), atomic_write(out) as temporary, temporary.open("wb") as file:
        loaded, files = load(model, device), _without_folders(files)
        features = loaded.transform(files)
        np.savez(file, features=features, paths=np.array(files))
    print(f"wrote {out}: {features.shape[1]} features for each of {len(files)} files")


def _without_folders(paths: list[str]) -> list[str]:
    """Each folder replaced by its files. Other paths stay as typed, so that scripts can match the output to them."""
    from neaw.data import find_files

    files = [str(file) for path in paths for file in (find_files([path]) if Path(path).is_dir() else [path])]
    if not files:
        raise ValueError(f"there are no mesh or cloud files in {', '.join(paths)}")
    return files

"""The published data sets, fetched once into the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from neaw.data.cache import cache_directory
from neaw.data.progress import progress_bar

_TIMEOUT_SECONDS = 20


class Published(NamedTuple):
    folders: tuple[str, ...]  # URLs to try in turn. The checksums make plain HTTP and mirrors safe.
    checksums: dict[str, str]  # By file name.


PUBLISHED = {
    "modelnet10": Published(
        tuple(f"{scheme}://3dvision.princeton.edu/projects/2014/3DShapeNets" for scheme in ("https", "http")),
        {"ModelNet10.zip": "sha256:9d8679435fc07d1d26f13009878db164a7aa8ea5e7ea3c8880e42794b7307d51"},
    ),
    "modelnet40": Published(
        tuple(f"{scheme}://modelnet.cs.princeton.edu" for scheme in ("https", "http")),
        {"ModelNet40.zip": "sha256:42dc3e656932e387f554e25a4eb2cc0e1a1bd3ab54606e2a9eae444c60e536ac"},
    ),
    "mnist": Published(
        # The authors' own site often refuses, so torchvision's mirror comes first.
        ("https://ossci-datasets.s3.amazonaws.com/mnist", "http://yann.lecun.com/exdb/mnist"),
        {
            "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
}


def fetch(name: str, progress: bool) -> Path:
    """A published set's archive, or the folder of its files, downloading those that are not there yet."""
    from filelock import FileLock

    published, folder = PUBLISHED[name], cache_directory() / "downloads" / name
    paths = [folder / file for file in published.checksums]
    if not all(path.exists() for path in paths):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            for path in paths:
                if not path.exists() and (failures := _download(published, path, progress)):
                    wanted = [f"{published.folders[0]}/{path.name}" for path in paths if not path.exists()]
                    raise OSError(
                        f"cannot download {name}: {'; '.join(failures)}\nFetch\n  "
                        + "\n  ".join(wanted)
                        + f"\nand put what you fetch in {folder}, or give the path of your own copy."
                    )
    return paths[0] if len(paths) == 1 else folder


def _download(published: Published, path: Path, progress: bool) -> list[str]:
    """Returns why each URL failed, or nothing once one has worked. A file appears only whole and checked."""
    import pooch

    failures = []
    for folder in published.folders:
        try:
            with progress_bar(f"Downloading {path.name}", progress) as show:
                downloader = pooch.HTTPDownloader(_PoochBar(show), chunk_size=1 << 18, timeout=_TIMEOUT_SECONDS)
                pooch.retrieve(
                    f"{folder}/{path.name}",
                    published.checksums[path.name],
                    path.name,
                    path.parent,
                    downloader=downloader,
                )
        except OSError as error:
            response = getattr(error, "response", None)
            cause = error.strerror or type(error).__name__ if response is None else f"HTTP {response.status_code}"
            failures.append(f"{folder} gave {cause}")
        except ValueError:
            failures.append(f"{folder} gave a file with the wrong checksum")
        else:
            return []
    return failures


@dataclass
class _PoochBar:
    """The part of tqdm's interface that pooch calls."""

    show: Callable[[int, int], None]
    total: int = 0
    done: int = 0

    def update(self, amount: int) -> None:
        self.done += amount
        self.show(self.done, self.total)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass

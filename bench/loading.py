"""Loading speed against trimesh, its growth to ten times ModelNet40's size, and each format's speed on one big scan.

Every load runs in a new process and is timed after its imports, so the time includes starting the workers.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MODELNET40_FILES = 12_311
POINTS = 1024
ROUNDS = 3


def write_meshes(folder: Path, files: int, median_faces: int) -> Path:
    """OFF files in ModelNet's layout and number format. They are hard links to 50 meshes of log-normal size."""
    rng, meshes = np.random.default_rng(0), []
    (folder / ".meshes").mkdir(parents=True)
    for index in range(50):
        spread = statistics.NormalDist(sigma=1.2).inv_cdf((index + 0.5) / 50)
        faces = max(12, int(median_faces * np.exp(spread)))
        vertices = faces * 3 // 4
        meshes.append(folder / ".meshes" / f"{index}.off")
        with meshes[-1].open("w") as file:
            file.write(f"OFF\n{vertices} {faces} 0\n")
            np.savetxt(file, rng.normal(0, 20, (vertices, 3)), "%.6f")
            corners = (rng.integers(vertices, size=(faces, 1)) + np.arange(3)) % vertices
            np.savetxt(file, corners, "3 %d %d %d")
    for index, mesh in enumerate(rng.permutation(files) % len(meshes)):
        path = folder / f"class{index % 40}" / ("train" if index // 40 % 5 else "test") / f"{index}.off"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(meshes[mesh])
    return folder


def off_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/*/*.off") if not path.name.startswith("."))


def measure_here(loader: str, folder: Path) -> None:
    if loader == "trimesh":
        import trimesh

        start = time.perf_counter()
        np.array([trimesh.load(path, process=False).sample(POINTS) for path in off_files(folder)], np.float32)
    else:
        from neaw.data import load_dataset

        start = time.perf_counter()
        load_dataset(folder)
    seconds = time.perf_counter() - start
    # Linux only. `getrusage` would report the peak of the process that started this one.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(json.dumps([seconds, int(peak.split()[1]) / 1000]))


def measure(loader: str, folder: Path, cache: Path) -> tuple[float, float]:
    """Seconds, and the loading process's peak memory in MB."""
    command = [sys.executable, __file__, "--measure", loader, "--off", str(folder)]
    seconds, megabytes = json.loads(subprocess.check_output(command, env=os.environ | {"NEAW_CACHE_DIR": str(cache)}))
    return seconds, megabytes


def against_trimesh(name: str, folder: Path, cache: Path) -> list[str]:
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([measure(loader, folder, cache)[0] for loader in ("trimesh", "neaw", "neaw")])
        shutil.rmtree(cache)
    baseline, first, second = np.median(rounds, axis=0)
    sizes = [path.stat().st_size for path in off_files(folder)]
    timings = [f"{baseline:.2f} s", f"{first:.2f} s ({baseline / first:.1f}x)"]
    return [
        f"{name}: {len(sizes):,} files, {sum(sizes) / 1e6:.0f} MB",
        *timings,
        f"{second:.3f} s ({baseline / second:.0f}x)",
    ]


def at_scale(files: int, scratch: Path) -> list[str]:
    folder, cache = write_meshes(scratch / f"scale{files}", files, median_faces=20), scratch / "cache"
    (first, megabytes), (second, _) = measure("neaw", folder, cache), measure("neaw", folder, cache)
    shutil.rmtree(cache)
    clouds = f"{files * POINTS * 12 / 1e6:,.0f} MB"
    return [
        f"{files:,}",
        clouds,
        f"{first:.1f} s",
        f"{first / files * 1e6:.0f} us",
        f"{second:.2f} s",
        f"{megabytes:.0f} MB",
    ]


def one_scan(scratch: Path) -> list[list[str]]:
    import laspy
    import trimesh
    from harness import race

    from neaw.data import Preprocessing, load_files

    points = np.random.default_rng(0).normal(0, 20, (1_000_000, 3))
    np.savetxt(scratch / "scan.csv", points, "%.3f", ",", header="x,y,z", comments="")
    trimesh.PointCloud(points).export(scratch / "scan.ply")
    scan = laspy.create()
    scan.x, scan.y, scan.z = points.T
    scan.write(scratch / "scan.laz")
    readers = {
        "csv": ("numpy.loadtxt", lambda path: np.loadtxt(path, delimiter=",", skiprows=1)),
        "ply": ("trimesh.load", lambda path: trimesh.load(path, process=False)),
        "laz": ("laspy.read", lambda path: laspy.read(path).xyz),
    }
    rows, settings = [], Preprocessing(points=POINTS, dimensions=3)
    for extension, (library, read) in readers.items():
        path = scratch / f"scan.{extension}"
        contenders = {"neaw": lambda path=path: load_files([path], settings), library: lambda r=read, p=path: r(p)}
        seconds = race(contenders, rounds=ROUNDS)
        rows.append([extension.upper(), f"{seconds['neaw']:.3f} s", f"{seconds[library]:.3f} s ({library})"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--off", type=Path, help="also time this folder, laid out as class/split/file.off")
    parser.add_argument("--measure", choices=["neaw", "trimesh"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure_here(arguments.measure, arguments.off)
        return
    from harness import report, table  # It imports torch, which would swell the measured processes.

    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        folders = {
            "generated, small": write_meshes(scratch / "small", 1000, median_faces=100),
            "generated, large": write_meshes(scratch / "large", 400, median_faces=3000),
        }
        if arguments.off:
            folders[arguments.off.name] = arguments.off
        speed = [against_trimesh(name, folder, scratch / "cache") for name, folder in folders.items()]
        growth = [at_scale(files, scratch) for files in (MODELNET40_FILES, 10 * MODELNET40_FILES)]
        scans = one_scan(scratch)
    report(
        "loading",
        "Loading",
        "python bench/loading.py" + (f" --off {arguments.off.name}" if arguments.off else ""),
        "OFF meshes against a loop of `trimesh.load(process=False).sample(1024)`. Targets: 1.7x, and 50x cached.",
        table(["meshes", "trimesh", "first run", "second run"], speed),
        "ModelNet40's number of files and ten times that, with tiny meshes. Target: time linear, memory flat.",
        table(["files", "clouds", "first run", "a file", "second run", "peak memory, without workers"], growth),
        "One scan of 1,000,000 points: read, checked and resampled, against a library that only reads it.",
        table(["format", "load_files", "library"], scans),
    )


if __name__ == "__main__":
    main()

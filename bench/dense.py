"""Dense `wta` against faiss searching in both directions, and against the machine's sgemm rate."""

import faiss
import torch
from harness import race, report, table

import neaw_kernels as nk

SHAPES = [(16384, 3, 256), (16384, 16, 256), (16384, 64, 256), (8192, 128, 1024)]  # N, D, K
OTHER_SHAPES = [
    (1000, 3, 70),
    (100_003, 3, 1001),
    (5001, 16, 2000),
    (30_011, 64, 77),
    (777, 128, 3001),
    (4099, 500, 300),
]
SGEMM_SIZE = 1536


def measure(points: int, inputs: int, neurons: int) -> list[object]:
    x, weight, square = torch.randn(points, inputs), torch.randn(neurons, inputs), torch.randn(SGEMM_SIZE, SGEMM_SIZE)
    rows, columns, matrix = x.numpy(), weight.numpy(), square.numpy()
    assert (faiss.knn(rows, columns, 1)[1][:, 0] == nk.wta(x, weight).winner.numpy()).mean() > 0.99
    seconds = race(
        {
            "wta": lambda: nk.wta(x, weight),
            "faiss": lambda: (faiss.knn(rows, columns, 1), faiss.knn(columns, rows, 1)),
            "torch sgemm": lambda: square @ square,
            "numpy sgemm": lambda: matrix @ matrix,
        },
        rounds=5,
    )
    peak = 2 * SGEMM_SIZE**3 / min(seconds["torch sgemm"], seconds["numpy sgemm"])
    rate = 2 * points * inputs * neurons / seconds["wta"]
    times = (f"{seconds[name] * 1e3:.3f}" for name in ("wta", "faiss"))
    ratio = f"{seconds['faiss'] / seconds['wta']:.1f}x"
    return [points, inputs, neurons, *times, ratio, f"{rate / 1e9:.0f}", f"{rate / peak:.0%} of {peak / 1e9:.0f}"]


def main() -> None:
    torch.manual_seed(0)
    faiss.omp_set_num_threads(torch.get_num_threads())
    header = ["N", "D", "K", "wta ms", "faiss ms", "against faiss", "GFLOP/s", "of sgemm"]
    results = table(header, [measure(*shape) for shape in SHAPES + OTHER_SHAPES])
    note = f"faiss {faiss.__version__}, `knn` each way. sgemm is the faster of torch's and NumPy's at {SGEMM_SIZE}^3."
    report("dense", "Dense layers", "python bench/dense.py", results, note)


if __name__ == "__main__":
    main()

"""What this installation can run, and whether it gets the right answers."""

import platform
from importlib import metadata, util

import torch

from neaw_kernels import functional
from neaw_kernels.backends import cpu
from neaw_kernels.rules import RULES
from neaw_kernels.structures import OneHot
from neaw_kernels.testing import assert_change, assert_outputs


def installation() -> dict[str, str]:
    versions = {package.name: package.version for package in metadata.distributions()}
    threads = str(cpu.threads())
    if cpu.threads() < torch.get_num_threads():
        threads += f" of torch's {torch.get_num_threads()}: built without OpenMP, or running in a forked child"
    fastest, *others = cpu.instruction_sets()
    gpus = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    return {
        "neaw-kernels": versions.get("neaw-kernels", "not installed; running from source"),
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "torch": torch.__version__,
        "triton": versions.get("triton", "not installed"),
        "instruction sets": ", ".join([f"{fastest} (in use)", *others]),
        "CPU threads": threads,
        "CUDA kernels": "built" if util.find_spec("_neaw_cuda") else "not built",
        "GPUs": ", ".join(gpus) or "none",
    }


def check_backend(backend: str, device: torch.device) -> None:
    """Raise if a padded stack, its every rule or a wide layer differs from the float64 reference."""
    generator = torch.Generator().manual_seed(0)

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator).to(device)

    cloud, lengths = random(3, 150, 3), torch.tensor([150, 0, 77], device=device)
    weights = [torch.nn.functional.normalize(random(*shape)) for shape in ((20, 3), (33, 20), (70, 33))]
    for rule in RULES:
        changes, _, clouds = functional.stack_delta(cloud, weights, rule, lengths=lengths, backend=backend)
        stepped = [weight.clone() for weight in weights]
        functional.stack_step(cloud, stepped, 0.5, rule, lengths=lengths, backend=backend)
        x: torch.Tensor | OneHot = cloud
        for weight, change, after in zip(weights, changes, stepped, strict=True):
            out = functional.wta(x, weight, lengths, backend=backend)
            assert_outputs(x, weight, out, lengths)
            assert_change(x, weight, out, change, rule=rule)
            torch.testing.assert_close(after, weight + 0.5 * change / clouds)
            x = out.code
    if backend != "cuda":  # the CUDA kernels leave wide layers to Triton
        x, weight = random(2, 150, 70) + 1000, random(45, 70) + 1000
        assert_outputs(x, weight, functional.wta(x, weight, backend=backend))

"""Checks of the losses' Triton kernels that need a process of their own, since TRITON_INTERPRET is read at import."""

import itertools
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from neaw_kernels.losses import triton_stages
from support.loss_cases import LOSSES, assert_matches_plain, make_case

INDICES, SIZES = ("ids", "members", "ends"), ("rows", "size", "samples", "channels", "groups")


def interpret():
    triton_stages.COLUMNS = 16  # so that small inputs take several tiles
    for name in LOSSES:
        assert_matches_plain(name, make_case(name, shape=(2, 21, 19)), "triton")
        assert_matches_plain(name, make_case(name, shape=(17, 20), dtype=torch.float32), "triton")
    for name in ("simclr", "lpl"):
        assert_matches_plain(name, make_case(name, shape=(9, 5), pairs=True), "triton")
        assert_matches_plain(name, make_case(name, table=5), "triton")


def compile_for(capability):
    tile = {"ROWS": triton_stages.ROWS, "COLUMNS": triton_stages.COLUMNS}
    for (name, kernel), dtype in itertools.product(vars(triton_stages).items(), ("fp32", "fp64")):
        if name.endswith("_kernel"):
            kinds = dict.fromkeys(INDICES, "*i64") | dict.fromkeys(SIZES, "i32") | dict.fromkeys(tile, "constexpr")
            signature = {argument: kinds.get(argument, f"*{dtype}") for argument in kernel.arg_names}
            source = triton.compiler.ASTSource(kernel, signature, tile)
            compiled = triton.compile(source, target=GPUTarget("cuda", int(capability), 32))
            assert compiled.asm["cubin"] and compiled.metadata.shared <= 48 * 1024
            print(name)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

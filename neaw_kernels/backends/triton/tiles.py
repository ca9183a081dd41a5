"""Tile sizes. They depend on D, the dtype and the GPU, and never on N, B or K, so those cause no recompilation.

There is no autotuning: it would repeat kernels that update in place.
"""

from functools import cache
from typing import NamedTuple

import torch
import triton

from neaw_kernels.backends.triton.launch import INTERPRETED

MAX_DIRECT = 8  # wider dense input goes to the matrix units
CHUNK = 256  # points of one neuron that one program sums, at most
CLEARED = 1024  # entries of each output that one program resets


class Gpu(NamedTuple):
    multiprocessors: int
    shared_bytes: int  # the most that one block may ask for
    interpreted: bool = False  # the interpreter pays for each tile, whatever its size


class Sweep(NamedTuple):
    points: int
    neurons: int
    inputs: int
    warps: int
    stages: int = 1


class Rows(NamedTuple):
    """A tile of a matrix with D columns."""

    rows: int
    columns: int


@cache
def gpu(device: torch.device) -> Gpu:
    if INTERPRETED:
        return Gpu(1, 0, interpreted=True)
    properties = triton.runtime.driver.active.utils.get_device_properties(device.index)
    return Gpu(properties["multiprocessor_count"], properties["max_shared_mem"])


def cdiv(size: int, tile: int) -> int:
    return -(-size // tile)


def _width(inputs: int, least: int, most: int) -> int:
    return max(least, min(most, 1 << (inputs - 1).bit_length()))


def direct(gpu: Gpu, one_hot: bool, double: bool) -> Sweep:
    if gpu.interpreted:
        return Sweep(128, 64, 1, 1)
    # In one warp the reductions need no barrier.
    return Sweep(64 if one_hot or double else 128, 8 if double else 16, 1, 1)


@cache
def matrix(gpu: Gpu, inputs: int, double: bool) -> Sweep:
    if gpu.interpreted:
        return Sweep(128, 64, _width(inputs, 16, 128), 1)
    if double:
        return Sweep(64, 32, _width(inputs, 16, 32), 4, 2)
    if gpu.shared_bytes <= 64 * 1024:  # Turing, whose matrix units Triton does not use
        return Sweep(32, 32, 16, 8)
    hopper = gpu.shared_bytes > 200 * 1024  # or later; the others lack the registers for 64 neurons
    if inputs <= (128 if gpu.shared_bytes > 128 * 1024 else 64):  # the points stay on chip
        return Sweep(128, 64 if hopper else 32, _width(inputs, 16, 128), 8, 3)
    return Sweep(128, 64 if hopper and inputs % 4 == 0 else 32, 32, 8, 3)  # odd rows take a register for each address


def rows(gpu: Gpu, inputs: int, entries: int = 2048) -> Rows:
    columns = _width(inputs, 4, 128)
    return Rows(256 if gpu.interpreted else min(entries // columns, 128), columns)


@cache
def sums(gpu: Gpu, inputs: int) -> tuple[int, int, int]:
    """The neurons, terms and columns in a tile of the sums that make a change."""
    terms, columns = rows(gpu, inputs, 1024)
    return (32, 32, columns) if gpu.interpreted else (1, terms, columns)


def neuron_tiles_per_program(gpu: Gpu, sweep: Sweep, point_tiles: int, neuron_tiles: int) -> int:
    """Share the neurons among programs only where the points alone would leave the GPU idle."""
    wanted = 4 if gpu.interpreted else gpu.multiprocessors * 16 // sweep.warps
    return cdiv(neuron_tiles, cdiv(wanted, max(point_tiles, 1)))

"""The built-in `shapes` set: household objects assembled from simple solids, with random proportions and pose."""

from collections.abc import Callable, Generator
from functools import partial

import numpy as np

from neaw.data.catalogue import Catalogue, Stack
from neaw.data.files import digest
from neaw.data.mesh import Mesh

TRAIN_PER_CLASS = 100
TEST_PER_CLASS = 30

Uniform = Callable[[float, float], float]
Triple = tuple[float, float, float]


def _revolved(radius: np.ndarray, height: np.ndarray, sides: int) -> np.ndarray:
    """Triangles [T, 3, 3] of a profile swept around the z axis."""
    angle = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    x, y = np.outer(radius, np.cos(angle)), np.outer(radius, np.sin(angle))
    grid = np.stack([x, y, np.broadcast_to(height[:, None], x.shape)], axis=-1)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)


# Each solid spans [-1, 1] along every axis.
_TURN = np.linspace(0, 2 * np.pi, 13)
_BOX = _revolved(np.sqrt([0, 2, 2, 0]), np.array([-1, -1, 1, 1]), 4)
_ROD = _revolved(np.array([0, 1, 1, 0]), np.array([-1, -1, 1, 1]), 12)
_CUP = _revolved(np.array([0, 1, 1]), np.array([-1, -1, 1]), 12)
_SHADE = _revolved(np.array([1, 0.4]), np.array([-1, 1]), 12)
_BALL = _revolved(np.sin(_TURN[:7]), -np.cos(_TURN[:7]), 12)
_RING = _revolved(0.85 + 0.15 * np.cos(_TURN[::3]), np.sin(_TURN[::3]), 10)[..., [0, 2, 1]]


def _part(solid: np.ndarray, half_size: Triple, centre: Triple = (0, 0, 0)) -> np.ndarray:
    return solid * half_size + centre


def _legged_top(u: Uniform, x: float, y: float, height: float) -> list[np.ndarray]:
    leg = u(0.03, 0.07)
    corners = [(i * (x - leg), j * (y - leg), -height / 2) for i in (-1, 1) for j in (-1, 1)]
    return [_part(_BOX, (x, y, u(0.02, 0.06))), *(_part(_BOX, (leg, leg, height / 2), at) for at in corners)]


def _table(u: Uniform) -> list[np.ndarray]:
    return _legged_top(u, u(0.6, 1.1), u(0.4, 0.7), u(0.6, 1.1))


def _chair(u: Uniform) -> list[np.ndarray]:
    x, y, back = u(0.35, 0.55), u(0.35, 0.5), u(0.3, 0.6)
    return [*_legged_top(u, x, y, u(0.6, 1)), _part(_BOX, (x, 0.04, back), (0, y, back))]


def _sofa(u: Uniform) -> list[np.ndarray]:
    x, y, seat, back, arm = u(0.6, 1.2), u(0.35, 0.55), u(0.12, 0.25), u(0.35, 0.55), u(0.25, 0.35)
    arms = [_part(_BOX, (0.08, y, arm), (side * x, 0, arm)) for side in (-1, 1)]
    return [_part(_BOX, (x, y, seat), (0, 0, seat)), _part(_BOX, (x, 0.08, back), (0, y, back)), *arms]


def _shelf(u: Uniform) -> list[np.ndarray]:
    x, y, z = u(0.4, 0.9), u(0.18, 0.4), u(0.6, 1)
    boards = [_part(_BOX, (x, y, 0.02), (0, 0, level)) for level in np.linspace(-z, z, int(u(3, 6)))]
    return [*boards, *(_part(_BOX, (0.02, y, z), (side * x, 0, 0)) for side in (-1, 1))]


def _monitor(u: Uniform) -> list[np.ndarray]:
    x, z, neck, foot = u(0.6, 1), u(0.4, 0.65), u(0.1, 0.3), u(0.25, 0.5)
    screen = _part(_BOX, (x, u(0.02, 0.12), z), (0, 0, 2 * neck + z))
    return [screen, _part(_BOX, (0.08, 0.05, neck), (0, 0, neck)), _part(_ROD, (foot, foot, 0.02))]


def _lamp(u: Uniform) -> list[np.ndarray]:
    shade, stem, foot = u(0.35, 0.7), u(0.4, 0.9), u(0.2, 0.45)
    top = _part(_SHADE, (shade, shade, u(0.2, 0.4)), (0, 0, 2 * stem))
    return [top, _part(_ROD, (0.04, 0.04, stem), (0, 0, stem)), _part(_ROD, (foot, foot, 0.04))]


def _mug(u: Uniform) -> list[np.ndarray]:
    radius, z = u(0.4, 0.7), u(0.45, 0.8)
    handle = z * u(0.5, 0.75)
    return [_part(_CUP, (radius, radius, z)), _part(_RING, (handle, 0.08, handle), (radius + 0.7 * handle, 0, 0))]


def _bottle(u: Uniform) -> list[np.ndarray]:
    radius, z, shoulder, neck = u(0.25, 0.55), u(0.4, 0.7), u(0.08, 0.2), u(0.1, 0.3)
    return [
        _part(_CUP, (radius, radius, z), (0, 0, -z)),
        _part(_SHADE, (radius, radius, shoulder), (0, 0, shoulder)),
        _part(_CUP, (0.4 * radius, 0.4 * radius, -neck), (0, 0, 2 * shoulder + neck)),
    ]


def _snowman(u: Uniform) -> list[np.ndarray]:
    parts, radius, floor = [], 1.0, 0.0
    for _ in range(int(u(2, 4))):
        parts.append(_part(_BALL, (radius, radius, radius), (0, 0, floor + radius)))
        floor, radius = floor + 1.8 * radius, radius * u(0.55, 0.85)
    return parts


def _aeroplane(u: Uniform) -> list[np.ndarray]:
    body, fin = u(0.1, 0.22), u(0.12, 0.25)
    return [
        _part(_BALL, (1, body, body)),
        _part(_BOX, (u(0.1, 0.22), u(0.6, 1.1), 0.015), (u(0, 0.3), 0, 0)),
        _part(_BOX, (0.08, u(0.2, 0.4), 0.015), (-0.85, 0, 0)),
        _part(_BOX, (0.1, 0.015, fin), (-0.85, 0, fin)),
    ]


_BUILDERS = (_aeroplane, _bottle, _chair, _lamp, _monitor, _mug, _shelf, _snowman, _sofa, _table)
CLASS_NAMES = [builder.__name__.lstrip("_") for builder in _BUILDERS]


def make_shape(label: int, rng: np.random.Generator) -> Mesh:
    """One object of a class, stretched a little and turned about the upward z axis."""
    corners = np.concatenate(_BUILDERS[label](rng.uniform)).reshape(-1, 3)
    heading = rng.uniform(-np.pi, np.pi)
    cos, sin = np.cos(heading), np.sin(heading)
    pose = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) * rng.uniform(0.85, 1.15, (3, 1))
    return Mesh(corners @ pose, np.arange(len(corners)).reshape(-1, 3))


def catalogue_shapes(seed: int) -> Catalogue:
    catalogue = Catalogue(list(CLASS_NAMES))
    for split, (listing, per_class) in enumerate(
        [(catalogue.train, TRAIN_PER_CLASS), (catalogue.test, TEST_PER_CLASS)]
    ):
        labels = np.arange(per_class * len(CLASS_NAMES)) % len(CLASS_NAMES)
        listing.add([Stack("shapes", len(labels), digest(split), partial(_make_shapes, labels, [seed, split]))], labels)
    return catalogue


def _make_shapes(labels: np.ndarray, seed: list[int]) -> Generator[Mesh, None, None]:
    rng = np.random.default_rng(seed)
    return (make_shape(label, rng) for label in labels)

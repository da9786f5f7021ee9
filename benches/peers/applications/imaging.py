"""Photographs."""

import itertools
import math

from harness.library import Array, Arrays, Library
from harness.rows import Draw, Row, by_name

LEVELS = 4
RADIUS = 2


def photographs_inputs(draw: Draw, count: int, height: int, width: int) -> Arrays:
    pixels = draw.integers(256, count, height, width, 3, dtype="uint8")
    return [pixels, draw.floats([0.29, 0.25, 0.21]), draw.floats([0.23, 0.22, 0.24])]


def gamma_planes(on: Library, pixels: Array, mean: Array, deviation: Array) -> Array:
    """Bytes are made linear and normalised, and each colour becomes a plane, as a network takes them."""
    linear = (on.astype(pixels, on.xp.float32) / 255) ** 2.2
    return on.permute((linear - mean) / deviation, (0, 3, 1, 2))


def pyramid(on: Library, x: Array) -> Arrays:
    """Each level is the last one blurred by five taps each way, at every second pixel."""
    levels = []
    for _ in range(LEVELS):
        x = (x[:, :-4:2] + 4 * x[:, 1:-3:2] + 6 * x[:, 2:-2:2] + 4 * x[:, 3:-1:2] + x[:, 4::2]) / 16
        x = (x[..., :-4:2] + 4 * x[..., 1:-3:2] + 6 * x[..., 2:-2:2] + 4 * x[..., 3:-1:2] + x[..., 4::2]) / 16
        levels.append(x)
    return tuple(levels)


def bilateral(on: Library, image: Array) -> Array:
    """A blur that keeps edges, since a neighbour of another brightness counts for less."""
    height, width = image.shape[0] - 2 * RADIUS, image.shape[1] - 2 * RADIUS
    centre, total, weights = image[RADIUS:-RADIUS, RADIUS:-RADIUS], 0, 0
    for i, j in itertools.product(range(2 * RADIUS + 1), repeat=2):
        neighbour = image[i : i + height, j : j + width]
        nearness = math.exp(-((i - RADIUS) ** 2 + (j - RADIUS) ** 2) / 4.5)
        weight = nearness * on.xp.exp(-((neighbour - centre) ** 2) / 0.08)
        total, weights = total + weight * neighbour, weights + weight
    return total / weights


ROWS = by_name(
    Row(
        gamma_planes,
        photographs_inputs,
        lambda n, h, w: 12 * n * h * w,
        (5, 450, 600),
        (72, 600, 900),
        (2, 5, 7),
    ),
    Row(
        pyramid,
        lambda draw, h, w: [draw.uniform(0, 1, 3, h, w)],
        lambda h, w: 24 * h * w,
        (1100, 1500),
        (5200, 7800),
        (83, 101),
    ),
    Row(
        bilateral,
        lambda draw, h, w: [draw.uniform(0, 1, h, w)],
        lambda h, w: 8 * (2 * RADIUS + 1) ** 2 * h * w,
        (700, 900),
        (5000, 6500),
        (9, 13),
    ),
)

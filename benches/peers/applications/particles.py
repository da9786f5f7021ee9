"""Particles that act on one another, directly or through a grid."""

import numpy
from harness.library import Array, Arrays, Library
from harness.rows import Draw, Row, by_name

SPACING = 1.2


def atoms_inputs(draw: Draw, side: int) -> Arrays:
    lattice = draw.floats(SPACING * numpy.indices((side,) * 3).reshape(3, -1).T)
    return [lattice + draw.uniform(-0.1, 0.1, side**3, 3), draw.floats([SPACING * side] * 3)]


def molecular_forces(on: Library, x: Array, box: Array) -> Arrays:
    """The Lennard-Jones forces and energy of all pairs within a cut-off, in a periodic box."""
    xp, apart = on.xp, x[:, None] - x
    apart = apart - box * xp.round(apart / box)
    distance2 = (apart**2).sum(-1)
    inverse2 = xp.where((distance2 > 0) & (distance2 < 16), 1 / (distance2 + 1e-12), 0.0)
    inverse6 = inverse2**3
    strength = 24 * inverse2 * inverse6 * (2 * inverse6 - 1)
    return (strength[..., None] * apart).sum(1), 2 * (inverse6 * (inverse6 - 1)).sum()


def plasma_inputs(draw: Draw, particles: int, cells: int) -> Arrays:
    ions = draw.floats(numpy.full(cells, particles / cells))
    return [draw.uniform(0, cells, particles), draw.uniform(-1, 1, particles), ions]


def particle_in_cell(on: Library, x: Array, v: Array, ions: Array) -> Arrays:
    """A step of a periodic plasma: deposit the charge, integrate for the field, and push the electrons."""
    xp, cells, dt = on.xp, ions.shape[0], 0.1
    left = on.astype(x, xp.int32)
    right, share = (left + 1) % cells, x - xp.floor(x)
    electrons = on.add_rows(on.add_rows(xp.zeros_like(ions), left, 1 - share), right, share)
    field = (1 - electrons / ions).cumsum(0)
    field = field - field.mean()
    v = v - dt * (field[left] * (1 - share) + field[right] * share)
    return (x + dt * v) % cells, v, field


def boris_push(on: Library, x: Array, v: Array, electric: Array, magnetic: Array) -> Arrays:
    """A relativistic step of charged particles, each in its own fields."""
    xp, dt = on.xp, 0.05
    before = v + dt / 2 * electric
    turn = dt / 2 * magnetic / xp.sqrt(1 + (before**2).sum(1))[:, None]
    halfway = before + xp.linalg.cross(before, turn)
    after = before + xp.linalg.cross(halfway, 2 * turn / (1 + (turn**2).sum(1))[:, None])
    v = after + dt / 2 * electric
    return x + dt * v / xp.sqrt(1 + (v**2).sum(1))[:, None], v


ROWS = by_name(
    Row(molecular_forces, atoms_inputs, lambda side: 36 * side**6, (11,), (23,), (3,)),
    Row(
        particle_in_cell,
        plasma_inputs,
        lambda n, cells: 14 * n,
        (700_000, 3000),
        (15_000_000, 30_000),
        (90, 7),
        "float64",
    ),
    Row(
        boris_push,
        lambda draw, n: [draw.uniform(-1, 1, n, 3) for _ in range(4)],
        lambda n: 75 * n,
        (500_000,),
        (10_000_000,),
        (37,),
    ),
)

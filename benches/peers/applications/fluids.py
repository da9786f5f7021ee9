"""Fluids and heat on grids."""

import numpy
from harness.engines import Form
from harness.library import Array, Arrays, Library
from harness.rows import Draw, Row, by_name

DIRECTIONS = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)]
HEAT_STEPS = 30


def lattice_inputs(draw: Draw, height: int, width: int) -> Arrays:
    weights = draw.floats([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
    opposite = numpy.array([DIRECTIONS.index((-y, -x)) for y, x in DIRECTIONS], "int32")
    y, x = numpy.ogrid[:height, :width]
    is_solid = (y - height / 2) ** 2 + (x - width / 4) ** 2 < (height / 5) ** 2
    return [
        weights * draw.uniform(0.9, 1.1, height, width, 9),
        is_solid,
        draw.floats(DIRECTIONS),
        weights,
        opposite,
    ]


def lattice_boltzmann(
    on: Library, f: Array, is_solid: Array, c: Array, weights: Array, opposite: Array
) -> Array:
    """A D2Q9 step past a cylinder, with the nine populations in the last axis."""
    xp, density = on.xp, f.sum(-1)[..., None]
    velocity = f @ c / density
    along = velocity @ c.T
    speed2 = (velocity**2).sum(-1)[..., None]
    equilibrium = density * weights * (1 + 3 * along + 4.5 * along**2 - 1.5 * speed2)
    f = xp.where(is_solid[..., None], f[..., opposite], f - (f - equilibrium) / 0.6)
    return xp.stack([on.roll(f[..., i], shift, (0, 1)) for i, shift in enumerate(DIRECTIONS)], axis=-1)


def ocean_inputs(draw: Draw, nx: int, ny: int, nz: int) -> Arrays:
    fields = [draw.uniform(2, 25, nx, ny, nz), draw.uniform(1e-4, 1e-1, nx, ny, nz)]
    return [
        *fields,
        draw.uniform(-1e-4, 1e-4, nx, ny),
        draw.integers(nz // 2, nx, ny),
        draw.uniform(10, 90, nz),
    ]


def solve_tridiagonal(on: Library, a: Array, b: Array, c: Array, d: Array) -> Array:
    """Thomas's algorithm, along the last axis."""
    levels = a.shape[-1]
    for k in range(1, levels):
        factor = a[..., k] / b[..., k - 1]
        b = on.add_at(b, (..., k), -factor * c[..., k - 1])
        d = on.add_at(d, (..., k), -factor * d[..., k - 1])
    x = on.set_at(on.xp.zeros_like(d), (..., -1), d[..., -1] / b[..., -1])
    for k in range(levels - 2, -1, -1):
        x = on.set_at(x, (..., k), (d[..., k] - c[..., k] * x[..., k + 1]) / b[..., k])
    return x


def ocean_columns(on: Library, heat: Array, mixing: Array, flux: Array, bottom: Array, dz: Array) -> Array:
    """Implicit vertical mixing above an uneven sea floor, and then explicit mixing across the columns."""
    xp, dt, inner = on.xp, 3600.0, slice(1, -1)
    is_water = on.arange(heat.shape[2]) >= bottom[..., None]
    exchange = dt * (mixing[..., :-1] + mixing[..., 1:]) / (dz[:-1] + dz[1:]) * is_water[..., :-1]
    a = on.set_at(xp.zeros_like(heat), (..., slice(1, None)), -exchange / dz[1:])
    c = on.set_at(xp.zeros_like(heat), (..., slice(None, -1)), -exchange / dz[:-1])
    d = on.add_at(heat * is_water, (..., -1), dt * flux / dz[-1])
    heat = solve_tridiagonal(on, a, 1 - a - c, c, d)

    east = on.set_at(
        xp.zeros_like(heat), slice(None, -1), (heat[1:] - heat[:-1]) * (is_water[1:] & is_water[:-1])
    )
    is_open = is_water[:, 1:] & is_water[:, :-1]
    north = on.set_at(
        xp.zeros_like(heat), (slice(None), slice(None, -1)), (heat[:, 1:] - heat[:, :-1]) * is_open
    )
    divergence = east[1:-1, 1:-1] - east[:-2, 1:-1] + north[1:-1, 1:-1] - north[1:-1, :-2]
    return on.add_at(heat, (inner, inner), 0.1 * divergence)


def heat_steps(on: Library, start: Array) -> Array:
    """Explicit steps of diffusion, with a fixed boundary."""

    def step(u: Array) -> Array:
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
        return u + on.pad(0.2 * laplacian)

    return on.repeat(HEAT_STEPS, step, start)


def advection_inputs(draw: Draw, height: int, width: int) -> Arrays:
    y, x = draw.floats(numpy.linspace(0, 9, height))[:, None], draw.floats(numpy.linspace(0, 9, width))
    return [
        draw.uniform(0, 1, height, width),
        3 * numpy.sin(x) * numpy.cos(y),
        -3 * numpy.cos(x) * numpy.sin(y),
    ]


def advection(on: Library, dye: Array, u: Array, v: Array) -> Array:
    """A semi-Lagrangian step: each cell looks back along the flow, and interpolates."""
    xp, (height, width) = on.xp, dye.shape
    y = xp.clip(on.astype(on.arange(height), v.dtype)[:, None] - v, 0.5, height - 1.5)
    x = xp.clip(on.astype(on.arange(width), u.dtype) - u, 0.5, width - 1.5)
    i, j = on.astype(y, xp.int32), on.astype(x, xp.int32)
    s, t = y - xp.floor(y), x - xp.floor(x)
    above = (1 - t) * dye[i, j] + t * dye[i, j + 1]
    below = (1 - t) * dye[i + 1, j] + t * dye[i + 1, j + 1]
    return (1 - s) * above + s * below


ROWS = by_name(
    Row(lattice_boltzmann, lattice_inputs, lambda h, w: 170 * h * w, (400, 600), (2500, 3500), (7, 11)),
    Row(
        ocean_columns,
        ocean_inputs,
        lambda nx, ny, nz: 30 * nx * ny * nz,
        (110, 130, 23),
        (600, 700, 23),
        (5, 6, 5),
        "float64",
    ),
    Row(
        heat_steps,
        lambda draw, h, w: [draw.uniform(0, 1, h, w)],
        lambda h, w: 7 * HEAT_STEPS * h * w,
        (700, 900),
        (3000, 3500),
        (13, 19),
        form=Form.LOOP,
    ),
    Row(advection, advection_inputs, lambda h, w: 20 * h * w, (1100, 1500), (5500, 7000), (9, 13)),
)

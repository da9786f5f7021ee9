"""The table `fresh`: whole programs that the compiler was not tuned on.

It also runs as a script. With no peer, results are checked against NumPy's.
"""

import itertools
import math

import numpy
from harness.comparison import Table
from harness.engines import Form
from harness.library import Array, Arrays, Library
from harness.rows import Draw, Row, by_name

REACTION_STEPS = 20
WINDOW = 7
LOOKUP_SIDE = 33
DEMEANING_SWEEPS = 3
GROUPS = 12


def gray_scott(on: Library, u: Array, v: Array) -> Arrays:
    """Two chemicals react and diffuse in a periodic dish."""
    feed, kill = 0.035, 0.06

    def laplacian(x: Array) -> Array:
        return on.roll(x, 1, 0) + on.roll(x, -1, 0) + on.roll(x, 1, 1) + on.roll(x, -1, 1) - 4 * x

    def step(state: Arrays) -> Arrays:
        u, v = state
        reaction = u * v * v
        return (
            u + 0.16 * laplacian(u) - reaction + feed * (1 - u),
            v + 0.08 * laplacian(v) + reaction - (feed + kill) * v,
        )

    return tuple(on.repeat(REACTION_STEPS, step, (u, v)))


def weno_face(a: Array, b: Array, c: Array, d: Array, e: Array) -> Array:
    """Jiang and Shu's value between `c` and `d`, from five cells in the wind's order."""
    first = 0.1 / (1e-6 + 13 / 12 * (a - 2 * b + c) ** 2 + (a - 4 * b + 3 * c) ** 2 / 4) ** 2
    second = 0.6 / (1e-6 + 13 / 12 * (b - 2 * c + d) ** 2 + (b - d) ** 2 / 4) ** 2
    third = 0.3 / (1e-6 + 13 / 12 * (c - 2 * d + e) ** 2 + (3 * c - 4 * d + e) ** 2 / 4) ** 2
    total = first * (2 * a - 7 * b + 11 * c) + second * (5 * c - b + 2 * d) + third * (2 * c + 5 * d - e)
    return total / (6 * (first + second + third))


def burgers(on: Library, u: Array) -> Array:
    """A third-order Runge-Kutta step of Burgers' equation, with WENO fluxes."""
    courant = 0.4

    def change(u: Array) -> Array:
        speed = on.max(on.xp.abs(u), 0)
        rightward, leftward = (u**2 / 2 + speed * u) / 2, (u**2 / 2 - speed * u) / 2
        from_left = weno_face(*(on.roll(rightward, shift, 0) for shift in (2, 1, 0, -1, -2)))
        from_right = weno_face(*(on.roll(leftward, shift, 0) for shift in (-3, -2, -1, 0, 1)))
        flux = from_left + from_right
        return courant * (on.roll(flux, 1, 0) - flux)

    first = u + change(u)
    second = (3 * u + first + change(first)) / 4
    return (u + 2 * (second + change(second))) / 3


def droplet_inputs(draw: Draw, side: int) -> Arrays:
    """A shaken lattice, in which each particle lists the 26 around it."""
    number = numpy.arange(side**3, dtype="int32").reshape(side, side, side)
    shifts = [shift for shift in itertools.product((-1, 0, 1), repeat=3) if any(shift)]
    neighbours = numpy.stack([numpy.roll(number, shift, (0, 1, 2)).ravel() for shift in shifts], -1)
    lattice = draw.floats(numpy.indices(number.shape).reshape(3, -1).T)
    return [lattice + draw.uniform(-0.2, 0.2, side**3, 3), draw.uniform(-1, 1, side**3, 3), neighbours]


def smoothed_particles(on: Library, x: Array, v: Array, neighbours: Array) -> Arrays:
    """A fluid's densities, and its accelerations by pressure and viscosity, from lists of neighbours."""
    xp, reach = on.xp, 1.8
    apart = x[:, None] - x[neighbours]
    distance = xp.sqrt((apart**2).sum(-1))
    nearness = xp.clip(1 - distance / reach, 0, None)
    scale = 21 / (2 * math.pi * reach**3)
    density = scale * (1 + (nearness**4 * (5 - 4 * nearness)).sum(1))
    pressure_term = 10 * (density**7 - 1) / density**2
    slope = 20 * scale / reach**2 * nearness**3
    push = (pressure_term[:, None] + pressure_term[neighbours])[..., None] * apart
    drag = 0.1 * (v[neighbours] - v[:, None]) / density[neighbours][..., None]
    return density, (slope[..., None] * (push + drag)).sum(1)


def cloth_inputs(draw: Draw, height: int, width: int) -> Arrays:
    """Springs join each point to the next along a row, a column and a diagonal."""
    number = numpy.arange(height * width, dtype="int32").reshape(height, width)
    starts = numpy.concatenate([number[:, :-1], number[:-1], number[:-1, :-1]], axis=None)
    ends = numpy.concatenate([number[:, 1:], number[1:], number[1:, 1:]], axis=None)
    flat = draw.floats(numpy.indices((height, width, 1)).reshape(3, -1).T)
    x, v = flat + draw.uniform(-0.2, 0.2, number.size, 3), draw.uniform(-1, 1, number.size, 3)
    return [x, v, starts, ends, draw.uniform(0.9, 1.4, starts.size), draw.floats([0, 0, -9.8])]


def cloth(on: Library, x: Array, v: Array, starts: Array, ends: Array, rest: Array, gravity: Array) -> Arrays:
    """A step of a mesh of damped springs."""
    xp, dt = on.xp, 0.01
    along = x[ends] - x[starts]
    length = xp.sqrt((along**2).sum(1))
    direction = along / length[:, None]
    tension = 50 * (length - rest) + 0.5 * ((v[ends] - v[starts]) * direction).sum(1)
    pull = tension[:, None] * direction
    force = on.add_rows(on.add_rows(xp.zeros_like(x), starts, pull), ends, -pull)
    v = v + dt * (force + gravity)
    return x + dt * v, v


def distorted_inputs(draw: Draw, count: int, height: int, width: int) -> Arrays:
    original = draw.uniform(0.1, 0.9, count, height, width)
    return [original, original + draw.uniform(-0.1, 0.1, count, height, width)]


def structural_similarity(on: Library, x: Array, y: Array) -> Array:
    """The SSIM of each pair of images, under a Gaussian window."""
    bell = [math.exp(-((i - WINDOW // 2) ** 2) / 4.5) for i in range(WINDOW)]
    taps = [weight / sum(bell) for weight in bell]
    height, width = x.shape[1] - WINDOW + 1, x.shape[2] - WINDOW + 1

    def blur(image: Array) -> Array:
        image = sum(tap * image[:, i : i + height] for i, tap in enumerate(taps))
        return sum(tap * image[:, :, i : i + width] for i, tap in enumerate(taps))

    mean_x, mean_y = blur(x), blur(y)
    variance_x, variance_y = blur(x * x) - mean_x**2, blur(y * y) - mean_y**2
    covariance = blur(x * y) - mean_x * mean_y
    brightness = (2 * mean_x * mean_y + 1e-4) / (mean_x**2 + mean_y**2 + 1e-4)
    structure = (2 * covariance + 9e-4) / (variance_x + variance_y + 9e-4)
    return (brightness * structure).mean(2).mean(1)


def grading_inputs(draw: Draw, height: int, width: int) -> Arrays:
    pixels = draw.integers(256, height, width, 3, dtype="uint8")
    return [pixels, draw.uniform(0, 1, LOOKUP_SIDE, LOOKUP_SIDE, LOOKUP_SIDE, 3)]


def colour_grade(on: Library, pixels: Array, lookup: Array) -> Array:
    """Each colour is interpolated between eight entries of a cube of colours."""
    xp, side = on.xp, lookup.shape[0]
    place = on.astype(pixels, xp.float32) * ((side - 1) / 255)
    corner = xp.clip(xp.floor(place), 0, side - 2)
    cell, shares = on.astype(corner, xp.int32), (1 - (place - corner), place - corner)
    graded = 0
    for r, g, b in itertools.product((0, 1), repeat=3):
        weight = shares[r][..., 0] * shares[g][..., 1] * shares[b][..., 2]
        graded = graded + weight[..., None] * lookup[cell[..., 0] + r, cell[..., 1] + g, cell[..., 2] + b]
    return graded


def mixture_inputs(draw: Draw, points: int, components: int, axes: int) -> Arrays:
    means = draw.normal(components, axes)
    x = means[draw.integers(components, points)] + draw.normal(points, axes)
    return [
        x,
        means,
        draw.uniform(0.7, 1.5, components, axes),
        draw.uniform(0.5, 1.5, components) / components,
    ]


def gaussian_mixture(on: Library, x: Array, means: Array, variances: Array, priors: Array) -> Arrays:
    """A step of expectation-maximisation with diagonal covariances, and the likelihood before it."""
    xp = on.xp
    distances = ((x[:, None] - means) ** 2 / variances).sum(-1)
    joint = xp.log(priors) - (distances + xp.log(2 * math.pi * variances).sum(1)) / 2
    evidence = on.logsumexp(joint)
    shares = xp.exp(joint - evidence[:, None])
    counts = shares.sum(0)
    means = shares.T @ x / counts[:, None]
    return means, shares.T @ x**2 / counts[:, None] - means**2, counts / x.shape[0], evidence.mean()


def panel_inputs(draw: Draw, records: int, workers: int, firms: int) -> Arrays:
    """Records are in the workers' order, and the firms differ in size."""
    worker = numpy.repeat(numpy.arange(workers, dtype="int32"), records // workers)
    firm = (firms * draw.uniform(0, 1, worker.size) ** 2).astype("int32")
    tenure = draw.normal(worker.size)
    wage = 0.3 * tenure + draw.normal(workers)[worker] + draw.normal(firms)[firm]
    sizes = [numpy.bincount(worker), numpy.bincount(firm, minlength=firms).clip(1)]
    return [wage + draw.uniform(-1, 1, worker.size), tenure, worker, firm, *map(draw.floats, sizes)]


def fixed_effects(
    on: Library, wage: Array, tenure: Array, worker: Array, firm: Array, per_worker: Array, per_firm: Array
) -> Arrays:
    """A regression's slope and residuals, after the means of workers and of firms are swept out in turn."""

    def demeaned(x: Array) -> Array:
        for _ in range(DEMEANING_SWEEPS):
            for group, sizes in ((worker, per_worker), (firm, per_firm)):
                x = x - (on.add_rows(on.xp.zeros_like(sizes), group, x) / sizes)[group]
        return x

    y, x = demeaned(wage), demeaned(tenure)
    slope = (x @ y) / (x @ x)
    return slope, y - slope * x


def heston_inputs(draw: Draw, steps: int, paths: int, strikes: int) -> Arrays:
    return [draw.normal(steps, 2, paths), draw.floats(numpy.linspace(80, 120, strikes))]


def heston_calls(on: Library, shocks: Array, strikes: Array) -> Array:
    """Monte Carlo prices of calls on the average, at several strikes, under a volatility that is itself random."""
    xp, (steps, _, paths) = on.xp, shocks.shape
    dt, rate, correlation = 1 / steps, 0.03, -0.7

    def step(state: Arrays, shock: Array) -> tuple[Arrays, Array]:
        price, variance = state
        positive = xp.clip(variance, 0, None)
        spread = xp.sqrt(positive * dt)
        price = price * xp.exp((rate - positive / 2) * dt + spread * shock[0])
        mixed = correlation * shock[0] + math.sqrt(1 - correlation**2) * shock[1]
        return (price, variance + 2 * (0.04 - positive) * dt + 0.3 * spread * mixed), price

    start = xp.full_like(shocks[0, 0], 100.0), xp.full_like(shocks[0, 0], 0.04)
    average = on.scan(step, start, shocks, (paths,)).mean(0)
    return math.exp(-rate) * xp.clip(average - strikes[:, None], 0, None).mean(1)


def mesh_inputs(draw: Draw, height: int, width: int) -> Arrays:
    """A shaken grid, each of whose squares is cut into two triangles."""
    node = numpy.arange(height * width, dtype="int32").reshape(height, width)
    a, b, c, d = node[:-1, :-1], node[1:, :-1], node[1:, 1:], node[:-1, 1:]
    triangles = numpy.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    points = draw.floats(numpy.indices(node.shape).reshape(2, -1).T) + draw.uniform(-0.2, 0.2, node.size, 2)
    return [points, triangles, draw.uniform(1, 2, len(triangles)), draw.uniform(-1, 1, node.size)]


def finite_elements(on: Library, points: Array, triangles: Array, conductivity: Array, u: Array) -> Array:
    """The product of a stiffness matrix and a vector, triangle by triangle, with no matrix assembled."""
    corners = points[triangles]
    opposite = on.roll(corners, 1, 1) - on.roll(corners, -1, 1)
    area = (opposite[:, 0, 0] * opposite[:, 1, 1] - opposite[:, 0, 1] * opposite[:, 1, 0]) / 2
    turned_gradient = (opposite * u[triangles][..., None]).sum(1)
    loads = (opposite * turned_gradient[:, None]).sum(2) * (conductivity / (4 * area))[:, None]
    return on.add_rows(on.xp.zeros_like(u), triangles.reshape(-1), loads.reshape(-1))


def cache_inputs(draw: Draw, batch: int, heads: int, sharing: int, length: int, width: int) -> Arrays:
    keys, values = (draw.uniform(-1, 1, batch, heads, length, width) for _ in range(2))
    frequencies = draw.floats(10_000 ** -numpy.linspace(0, 1, width // 2))
    lengths = length - draw.integers(length // 2, batch)
    return [draw.normal(batch, heads, sharing, width), keys, values, lengths, frequencies]


def decode_token(
    on: Library, query: Array, keys: Array, values: Array, lengths: Array, frequencies: Array
) -> Array:
    """One token's attention to a cache of uneven lengths, with rotary positions and heads that share their keys."""
    xp, (batch, _, length, width) = on.xp, keys.shape
    query = query / xp.sqrt((query**2).mean(-1)[..., None] + 1e-6)
    angles = on.astype(lengths, query.dtype)[:, None, None, None] * frequencies
    cos, sin, even, odd = xp.cos(angles), xp.sin(angles), query[..., ::2], query[..., 1::2]
    query = xp.stack([even * cos - odd * sin, even * sin + odd * cos], axis=-1).reshape(query.shape)
    is_cached = on.arange(length) < lengths[:, None, None, None]
    scores = xp.where(is_cached, query @ keys.mT / math.sqrt(width), -math.inf)
    return (on.softmax(scores) @ values).reshape(batch, -1)


def separable_inputs(draw: Draw, batch: int, side: int, channels: int) -> Arrays:
    return [
        draw.uniform(-1, 1, batch, side + 2, side + 2, channels),
        draw.uniform(-0.5, 0.5, 3, 3, channels),
        draw.uniform(0.5, 1.5, channels),
        draw.weights(channels, channels // 4),
        draw.weights(channels // 4, channels),
        draw.weights(channels, channels),
    ]


def mobile_block(
    on: Library, x: Array, kernel: Array, gain: Array, squeeze: Array, excite: Array, mix: Array
) -> Array:
    """A depthwise convolution, a group norm, a SiLU, a gate for each channel, and a residual projection."""
    xp, batch, side, channels = on.xp, x.shape[0], x.shape[1] - 2, x.shape[3]
    y: Array = sum(x[:, i : i + side, j : j + side] * kernel[i, j] for i in range(3) for j in range(3))
    groups = y.reshape(batch, side * side, GROUPS, channels // GROUPS)
    centred = groups - groups.mean((1, 3))[:, None, :, None]
    y = gain * (centred / xp.sqrt((centred**2).mean((1, 3)) + 1e-5)[:, None, :, None]).reshape(y.shape)
    y = y / (1 + xp.exp(-y))
    gate = 1 / (1 + xp.exp(-xp.clip(y.mean((1, 2)) @ squeeze, 0, None) @ excite))
    return x[:, 1:-1, 1:-1] + (y * gate[:, None, None]) @ mix


ROWS = by_name(
    Row(
        gray_scott,
        lambda draw, h, w: [draw.uniform(0.4, 1, h, w), draw.uniform(0, 0.3, h, w)],
        lambda h, w: 24 * REACTION_STEPS * h * w,
        (450, 650),
        (2300, 3100),
        (11, 13),
        form=Form.LOOP,
    ),
    Row(
        burgers,
        lambda draw, n: [draw.uniform(-1, 1, n)],
        lambda n: 450 * n,
        (90_000,),
        (9_000_000,),
        (37,),
        "float64",
    ),
    Row(smoothed_particles, droplet_inputs, lambda side: 26 * 42 * side**3, (29,), (115,), (5,)),
    Row(cloth, cloth_inputs, lambda h, w: 110 * h * w, (290, 370), (1900, 2300), (5, 7)),
    Row(
        structural_similarity,
        distorted_inputs,
        lambda n, h, w: (20 * WINDOW + 15) * n * h * w,
        (3, 450, 600),
        (18, 1080, 1920),
        (2, 13, 17),
    ),
    Row(colour_grade, grading_inputs, lambda h, w: 76 * h * w, (450, 600), (4000, 6000), (7, 9)),
    Row(
        gaussian_mixture,
        mixture_inputs,
        lambda n, k, d: n * k * (8 * d + 7),
        (30_000, 12, 10),
        (1_300_000, 20, 14),
        (53, 3, 5),
        "float64",
    ),
    Row(
        fixed_effects,
        panel_inputs,
        lambda n, workers, firms: (8 * DEMEANING_SWEEPS + 6) * n,
        (180_000, 18_000, 700),
        (6_000_000, 600_000, 30_000),
        (90, 9, 5),
        "float64",
    ),
    Row(
        heston_calls,
        heston_inputs,
        lambda steps, n, strikes: n * (20 * steps + 3 * strikes),
        (50, 30_000, 21),
        (50, 1_100_000, 21),
        (7, 29, 3),
        form=Form.LOOP,
    ),
    Row(finite_elements, mesh_inputs, lambda h, w: 72 * h * w, (330, 450), (2100, 2700), (5, 7), "float64"),
    Row(
        decode_token,
        cache_inputs,
        lambda batch, heads, sharing, length, width: batch * heads * sharing * length * (4 * width + 6),
        (5, 6, 3, 1100, 96),
        (30, 6, 7, 3300, 96),
        (2, 3, 3, 11, 6),
    ),
    Row(
        mobile_block,
        separable_inputs,
        lambda batch, side, channels: batch * side**2 * channels * (2 * channels + 30),
        (3, 56, 96),
        (120, 56, 144),
        (2, 5, 24),
    ),
)
TABLE = Table("fresh", ROWS, cpu_peers=["jax"], gpu_peers=["jax", "torch"])

if __name__ == "__main__":
    TABLE.main(__doc__)

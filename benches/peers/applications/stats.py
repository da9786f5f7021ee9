"""Statistics and estimation."""

from harness.library import Array, Arrays, Library
from harness.rows import Draw, Row, by_name

NEIGHBOURS = 10


def squared_distances(x: Array, y: Array) -> Array:
    return (x**2).sum(1)[:, None] - 2 * x @ y.T + (y**2).sum(1)


def neighbours_inputs(draw: Draw, queries: int, points: int, axes: int) -> Arrays:
    return [draw.normal(queries, axes), draw.normal(points, axes), draw.uniform(0, 1, points)]


def nearest_neighbours(on: Library, queries: Array, points: Array, values: Array) -> Arrays:
    """A regression whose weights fall to 0 at the last neighbour, so a near tie for that place changes nothing."""
    distances, nearest = on.smallest(squared_distances(queries, points), NEIGHBOURS)
    weights = distances[:, -1:] - distances
    return (weights * values[nearest]).sum(1) / weights.sum(1), on.xp.sqrt(distances)


def clusters_inputs(draw: Draw, points: int, clusters: int, axes: int) -> Arrays:
    centres = 3 * draw.normal(clusters, axes)
    x = centres[draw.integers(clusters, points)] + draw.uniform(-1, 1, points, axes)
    return [x, centres + draw.uniform(-0.5, 0.5, clusters, axes)]


def k_means(on: Library, x: Array, centres: Array) -> Arrays:
    """One of Lloyd's steps, and the inertia before it."""
    xp, labels = on.xp, squared_distances(x, centres).argmin(1)
    sums = on.add_rows(xp.zeros_like(centres), labels, x)
    counts = on.add_rows(on.zeros(centres.shape[:1], x.dtype), labels, xp.ones_like(x[:, 0]))
    return sums / xp.clip(counts, 1, None)[:, None], ((x - centres[labels]) ** 2).sum(1).mean()


def correlations(on: Library, x: Array) -> Array:
    """Of a few variables, over many observations."""
    centred = x - x.mean(0)
    covariance = centred.T @ centred / (x.shape[0] - 1)
    deviation = on.xp.sqrt(covariance.diagonal())
    return covariance / deviation[:, None] / deviation


def forecast_inputs(draw: Draw, states: int) -> Arrays:
    root = draw.weights(states, states)
    return [draw.weights(states, states), root + root.T, draw.uniform(0, 1, states), draw.normal(states)]


def kalman_forecast(on: Library, model: Array, covariance: Array, noise: Array, state: Array) -> Arrays:
    """Carries a large filter's state and covariance through one step of its model."""
    covariance = model @ covariance @ model.T
    axis = on.arange(state.shape[0])
    return model @ state, (covariance + covariance.T) / 2 + on.xp.where(axis[:, None] == axis, noise, 0.0)


ROWS = by_name(
    Row(
        nearest_neighbours,
        neighbours_inputs,
        lambda q, n, d: q * n * (2 * d + 3),
        (500, 7000, 24),
        (3000, 50_000, 24),
        (5, 37, 3),
    ),
    Row(
        k_means,
        clusters_inputs,
        lambda n, k, d: n * (k * (2 * d + 3) + 4 * d),
        (70_000, 30, 20),
        (2_000_000, 50, 24),
        (41, 3, 5),
    ),
    Row(
        correlations,
        lambda draw, n, d: [draw.uniform(0, 1, n, d)],
        lambda n, d: n * d * (d + 3),
        (150_000, 27),
        (3_500_000, 27),
        (101, 5),
    ),
    Row(kalman_forecast, forecast_inputs, lambda n: 4 * n**3, (601,), (2001,), (11,), "float64"),
)

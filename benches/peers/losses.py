"""The programs of the table `gradients`. Each is a loss, written once for Fusewire, JAX and PyTorch.

A loss takes a library, the parameters that it is differentiated by, and its data. The function before it draws both.
"""

import itertools
import math

import numpy
from harness.library import Array, Arrays, Library
from numpy.random import Generator

Inputs = tuple[Arrays, Arrays]


def weights(rng: Generator, rows: int, columns: int) -> Array:
    return rng.normal(size=(rows, columns)) / math.sqrt(rows)


def network_inputs(rng: Generator, batch: int, *widths: int) -> Inputs:
    layers = [(weights(rng, m, n), rng.normal(0, 0.1, n)) for m, n in itertools.pairwise(widths)]
    data = [rng.normal(size=(batch, widths[0])), rng.integers(widths[-1], size=batch)]
    return [part for layer in layers for part in layer], data


def gelu(on: Library, x: Array) -> Array:
    """Unlike ReLU it has no kink, at which two libraries' rounding could give different gradients."""
    return 0.5 * x * (1 + on.xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def network(on: Library, parameters: Arrays, x: Array, labels: Array) -> Array:
    """The cross-entropy of a perceptron with two hidden layers."""
    w1, b1, w2, b2, w3, b3 = parameters
    logits = gelu(on, gelu(on, x @ w1 + b1) @ w2 + b2) @ w3 + b3
    return (on.logsumexp(logits) - logits[on.arange(x.shape[0]), labels]).mean()


def attention_inputs(rng: Generator, batch: int, length: int, heads: int, depth: int) -> Inputs:
    width = heads * depth
    projections = [weights(rng, width, width).reshape(width, heads, depth) for _ in range(4)]
    return projections, list(rng.normal(size=(2, batch, length, width)))


def attention(on: Library, parameters: Arrays, x: Array, target: Array) -> Array:
    """The squared error of causal self-attention with several heads."""
    xp, (to_query, to_key, to_value, to_output) = on.xp, parameters
    query, key, value = [xp.einsum("btw,whd->bhtd", x, w) for w in (to_query, to_key, to_value)]
    scores = query @ key.mT / math.sqrt(key.shape[-1])
    position = on.arange(x.shape[1])
    shares = on.softmax(xp.where(position[:, None] >= position, scores, -math.inf))
    return ((xp.einsum("bhtd,whd->btw", shares @ value, to_output) - target) ** 2).mean()


def mixture_inputs(rng: Generator, points: int, components: int, axes: int) -> Inputs:
    means, log_diagonals = rng.normal(0, 0.3, (2, components, axes))
    lower = rng.normal(0, 0.3 / math.sqrt(axes), (components, axes, axes))
    return [rng.normal(size=components), means, log_diagonals, lower], [rng.normal(size=(points, axes))]


def mixture(on: Library, parameters: Arrays, x: Array) -> Array:
    """The log-likelihood of Gaussians, given the Cholesky factors of their precisions, with a Wishart prior."""
    xp, (logits, means, log_diagonals, lower) = on.xp, parameters
    axis = on.arange(x.shape[1])
    diagonals = xp.where(axis[:, None] == axis, xp.exp(log_diagonals)[:, None], 0.0)
    factors = xp.where(axis[:, None] > axis, lower, diagonals)
    whitened = xp.einsum("kij,nkj->nki", factors, x[:, None] - means)
    densities = logits + log_diagonals.sum(1) - 0.5 * (whitened**2).sum(2)
    prior = log_diagonals.sum() - 0.5 * (factors**2).sum()
    return on.logsumexp(densities).sum() - x.shape[0] * on.logsumexp(logits) + prior


def bundle_inputs(rng: Generator, cameras: int, points: int, sightings: int) -> Inputs:
    typical = numpy.array([0, 0, 0, 0, 0, 10, 2, 0, 0])
    indices = [rng.integers(cameras, size=sightings), numpy.sort(rng.integers(points, size=sightings))]
    parameters = [rng.normal(typical, 0.3, (cameras, 9)), rng.uniform(-2, 2, (points, 3))]
    return parameters, [*indices, rng.normal(0, 0.3, (sightings, 2))]


def bundle(on: Library, parameters: Arrays, camera_of: Array, point_of: Array, seen: Array) -> Array:
    """The error of reprojection. A camera is a rotation vector, a shift, a focal length and two radial terms."""
    xp, camera, point = on.xp, parameters[0][camera_of], parameters[1][point_of]
    angle = xp.sqrt((camera[:, :3] ** 2).sum(1))[:, None]
    axis, cosine = camera[:, :3] / angle, xp.cos(angle)
    along = axis * (axis * point).sum(1)[:, None]
    moved = (
        point * cosine + xp.linalg.cross(axis, point) * xp.sin(angle) + along * (1 - cosine) + camera[:, 3:6]
    )
    flat = moved[:, :2] / moved[:, 2:]
    radius2 = (flat**2).sum(1)
    scale = camera[:, 6] * (1 + camera[:, 7] * radius2 + camera[:, 8] * radius2**2)
    return ((flat * scale[:, None] - seen) ** 2).sum()


def recurrent_inputs(rng: Generator, steps: int, batch: int, features: int, width: int) -> Inputs:
    cell = [weights(rng, features, 3 * width), weights(rng, width, 3 * width), rng.normal(0, 0.1, 3 * width)]
    data = [*rng.normal(size=(2, steps, batch, features)), numpy.zeros((batch, width))]
    return [*cell, weights(rng, width, features)], data


def recurrent(on: Library, parameters: Arrays, xs: Array, targets: Array, start: Array) -> Array:
    """The squared error of a gated recurrent unit, which is read out at each step."""
    xp, (from_input, from_state, bias, readout), n = on.xp, parameters, start.shape[1]

    def step(h: Array, x: Array) -> tuple[Array, Array]:
        given, kept = x @ from_input + bias, h @ from_state
        reset = 1 / (1 + xp.exp(-(given[:, :n] + kept[:, :n])))
        update = 1 / (1 + xp.exp(-(given[:, n : 2 * n] + kept[:, n : 2 * n])))
        h = update * h + (1 - update) * xp.tanh(given[:, 2 * n :] + reset * kept[:, 2 * n :])
        return h, h

    return ((on.scan(step, start, xs, start.shape) @ readout - targets) ** 2).mean()


def pairs_inputs(rng: Generator, side: int) -> Inputs:
    lattice = 1.2 * numpy.indices((side,) * 3).reshape(3, -1).T
    return [lattice + rng.uniform(-0.1, 0.1, lattice.shape)], []


def pairs(on: Library, parameters: Arrays) -> Array:
    """The Lennard-Jones energy of all pairs."""
    xp, (x,) = on.xp, parameters
    atom = on.arange(x.shape[0])
    is_pair = atom[:, None] != atom
    # JAX and PyTorch need the inner `where` to keep the diagonal's NaN from the gradient.
    inverse6 = 1 / xp.where(is_pair, ((x[:, None] - x) ** 2).sum(2), 1.0) ** 3
    return xp.where(is_pair, 4 * (inverse6**2 - inverse6), 0.0).sum() / 2


def image_inputs(rng: Generator, height: int, width: int) -> Inputs:
    parameters = [rng.uniform(0.05, 1, (3, height, width)), *rng.uniform(0.7, 1.4, (2, 3, 1, 1))]
    return parameters, [rng.random((3, height - 4, width - 4))]


def image(on: Library, parameters: Arrays, target: Array) -> Array:
    """The squared error of a picture after a blur and a tone curve, plus its total variation."""
    x, gain, gamma = parameters
    x = (x[:, :-4] + 4 * x[:, 1:-3] + 6 * x[:, 2:-2] + 4 * x[:, 3:-1] + x[:, 4:]) / 16
    x = (x[..., :-4] + 4 * x[..., 1:-3] + 6 * x[..., 2:-2] + 4 * x[..., 3:-1] + x[..., 4:]) / 16
    toned = (gain * x / (1 + gain * x)) ** gamma
    down, across = toned[:, 1:, :-1] - toned[:, :-1, :-1], toned[:, :-1, 1:] - toned[:, :-1, :-1]
    return ((toned - target) ** 2).mean() + 0.1 * on.xp.sqrt(down**2 + across**2 + 1e-4).mean()


def wave_inputs(rng: Generator, steps: int, depth: int, width: int) -> Inputs:
    phase = (numpy.arange(steps) / steps - 0.05) * 60
    wavelet = (1 - 2 * phase**2) * numpy.exp(-(phase**2))
    speed = numpy.linspace(0.4, 0.6, depth)[:, None] + rng.normal(0, 0.01, (depth, width))
    return [speed], [wavelet, rng.normal(0, 0.01, (steps, len(range(0, width, 4))))]


def wave(on: Library, parameters: Arrays, wavelet: Array, recorded: Array) -> Array:
    """The misfit of an acoustic wave's traces. The source and the receivers are just below the surface."""
    (speed,) = parameters
    stiffness, source, still = speed**2, (2, speed.shape[1] // 2), on.xp.zeros_like(speed)

    def step(state: Arrays, kick: Array) -> tuple[Arrays, Array]:
        before, u = state
        edged = on.pad(u)
        laplacian = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:] - 4 * u
        after = on.add_at(2 * u - before + stiffness * laplacian, source, kick)
        return (u, after), after[3, ::4]

    return ((on.scan(step, (still, still), wavelet, recorded.shape[1:]) - recorded) ** 2).sum()

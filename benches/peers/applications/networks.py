"""Layers of neural networks, and steps of their optimisers."""

import itertools
import math

from harness.library import Array, Arrays, Library
from harness.rows import Draw, Row, by_name

ORTHOGONAL_STEPS = 5


def feed_forward_inputs(draw: Draw, tokens: int, width: int, hidden: int) -> Arrays:
    layers = [
        draw.weights(width, hidden),
        draw.normal(hidden),
        draw.weights(hidden, width),
        draw.normal(width),
    ]
    return [draw.normal(tokens, width), *layers]


def feed_forward(on: Library, x: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
    """A transformer's two products, with a GELU between them."""
    hidden = x @ w1 + b1
    return x + (hidden * (1 + on.erf(hidden / math.sqrt(2))) / 2) @ w2 + b2


def attention(on: Library, query: Array, key: Array, value: Array) -> Array:
    """Causal, with a batch and several heads."""
    position = on.arange(query.shape[2])
    scores = query @ key.mT / math.sqrt(query.shape[3])
    return on.softmax(on.xp.where(position[:, None] >= position, scores, -math.inf)) @ value


def convolution_inputs(draw: Draw, batch: int, side: int, channels: int) -> Arrays:
    x = draw.uniform(-1, 1, batch, side + 2, side + 2, channels)
    return [x, draw.weights(3, 3, channels, channels), draw.normal(channels)]


def convolution(on: Library, x: Array, kernel: Array, bias: Array) -> Array:
    """A 3 by 3 layer as nine shifted products, and a ReLU."""
    height, width, total = x.shape[1] - 2, x.shape[2] - 2, bias
    for i, j in itertools.product(range(3), repeat=2):
        total = total + x[:, i : i + height, j : j + width] @ kernel[i, j]
    return on.xp.clip(total, 0, None)


def token_scores(on: Library, logits: Array) -> Array:
    """Log-probabilities over a whole vocabulary, at a temperature."""
    return on.log_softmax(logits / 0.7)


def embedding_inputs(draw: Draw, vocabulary: int, tokens: int, width: int) -> Arrays:
    """A few tokens are far more common than the rest."""
    seen = (draw.uniform(0, 1, tokens) ** 3 * (vocabulary - 1)).astype("int32")
    return [draw.uniform(-1, 1, vocabulary, width), seen, draw.uniform(-1, 1, tokens, width)]


def embedding_update(on: Library, table: Array, tokens: Array, gradients: Array) -> Array:
    return on.add_rows(table, tokens, -0.1 * gradients)


def orthogonalise(on: Library, gradient: Array) -> Array:
    """The Newton-Schulz steps of the Muon optimiser: a chain of products of middling size."""
    x = gradient / on.xp.sqrt((gradient**2).sum())
    for _ in range(ORTHOGONAL_STEPS):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * (gram @ gram)) @ x
    return x


ROWS = by_name(
    Row(
        feed_forward,
        feed_forward_inputs,
        lambda n, width, hidden: 4 * n * width * hidden,
        (600, 384, 1536),
        (6000, 1000, 4000),
        (5, 6, 11),
    ),
    Row(
        attention,
        lambda draw, *shape: [draw.normal(*shape) for _ in range(3)],
        lambda batch, heads, n, depth: batch * heads * n * n * (2 * depth + 2),
        (2, 6, 500, 48),
        (6, 12, 1500, 64),
        (2, 3, 7, 5),
    ),
    Row(
        convolution,
        convolution_inputs,
        lambda batch, side, channels: 18 * batch * side**2 * channels**2,
        (6, 56, 48),
        (24, 112, 96),
        (2, 5, 3),
    ),
    Row(
        token_scores,
        lambda draw, *shape: [draw.uniform(-8, 8, *shape)],
        lambda n, vocabulary: 6 * n * vocabulary,
        (70, 50_257),
        (2300, 50_257),
        (3, 1001),
    ),
    Row(
        embedding_update,
        embedding_inputs,
        lambda vocabulary, tokens, width: 2 * tokens * width,
        (30_000, 70_000, 96),
        (50_257, 500_000, 200),
        (11, 37, 5),
    ),
    Row(
        orthogonalise,
        lambda draw, n: [draw.normal(n, n)],
        lambda n: 6 * ORTHOGONAL_STEPS * n**3,
        (351,),
        (1001,),
        (9,),
    ),
)

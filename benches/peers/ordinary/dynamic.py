"""Dynamic programming and graphs."""

import numpy as np


def floyd_warshall(lengths: np.ndarray) -> np.ndarray:
    """The shortest paths between all pairs, in a graph that keeps the shortest fifth of its edges."""
    distance = np.where(lengths < 0.2, lengths, np.inf)
    np.fill_diagonal(distance, 0)
    for k in range(len(distance)):
        distance = np.minimum(distance, distance[:, k, np.newaxis] + distance[np.newaxis, k, :])
    return distance


def knapsack(capacity: int, weights: np.ndarray, values: np.ndarray) -> tuple[int, list[int]]:
    """The best value that fits, and the items that make it."""
    n = len(weights)
    table = np.zeros((n + 1, capacity + 1), dtype=np.int64)
    for i in range(n):
        w, v = weights[i], values[i]
        table[i + 1] = table[i]
        table[i + 1, w:] = np.maximum(table[i, w:], table[i, :-w] + v)

    chosen = []
    room = capacity
    for i in range(n, 0, -1):
        if table[i, room] != table[i - 1, room]:
            chosen.append(i - 1)
            room -= weights[i - 1]
    return int(table[n, capacity]), chosen


def viterbi(transition: np.ndarray, emission: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, float]:
    """The likeliest path through a hidden Markov model, and its log-probability."""
    log_a = np.log(transition / transition.sum(axis=1, keepdims=True))
    log_b = np.log(emission / emission.sum(axis=1, keepdims=True))
    steps, states = len(observed), len(transition)
    back = np.zeros((steps, states), dtype=int)
    score = log_b[:, observed[0]] - np.log(states)
    for t in range(1, steps):
        candidates = score[:, None] + log_a
        back[t] = np.argmax(candidates, axis=0)
        score = np.max(candidates, axis=0) + log_b[:, observed[t]]

    path = np.empty(steps, dtype=int)
    path[-1] = score.argmax()
    for t in range(steps - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path, float(score.max())


def edit_distance(a: np.ndarray, b: np.ndarray) -> int:
    """Levenshtein's distance, filling the table one anti-diagonal at a time."""
    n, m = len(a), len(b)
    table = np.zeros((n + 1, m + 1), dtype=np.int32)
    table[:, 0] = np.arange(n + 1)
    table[0, :] = np.arange(m + 1)
    for d in range(2, n + m + 1):
        i = np.arange(max(1, d - m), min(n, d - 1) + 1)
        j = d - i
        substitute = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
        table[i, j] = np.minimum(substitute, np.minimum(table[i - 1, j], table[i, j - 1]) + 1)
    return int(table[n, m])


def page_rank(pages: int, steps: int, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Power iteration over a list of links. Returns the ranks and the ten best pages."""
    source, target = links.T
    degree = np.bincount(source, minlength=pages)
    rank = np.ones(pages) / pages
    for _ in range(steps):
        received = np.zeros(pages)
        np.add.at(received, target, rank[source] / degree[source])
        rank = 0.15 / pages + 0.85 * (received + rank[degree == 0].sum() / pages)
    return rank, np.argsort(-rank)[:10]

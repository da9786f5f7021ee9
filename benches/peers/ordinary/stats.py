"""Statistics and learning."""

import numpy as np


def k_means(k: int, steps: int, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's algorithm. Returns the centres and the sizes of their clusters."""
    centres = points[:k].copy()
    for _ in range(steps):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        moved = np.array([points[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres, np.bincount(labels, minlength=k)


def bootstrap(resamples: int, sample: np.ndarray) -> np.ndarray:
    """Confidence intervals for the mean and the median."""
    rng = np.random.default_rng(1)
    drawn = rng.choice(sample, size=(resamples, len(sample)), replace=True)
    statistics = np.column_stack([drawn.mean(1), np.median(drawn, axis=1)])
    return np.percentile(statistics, [2.5, 97.5], axis=0)


def logistic_regression(
    steps: int, features: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """Gradient descent on labels drawn from a known model. Returns the weights and the losses."""

    def sigmoid(z: np.ndarray) -> np.ndarray:
        return np.asarray(1 / (1 + np.exp(-z)))

    n, d = features.shape
    x = np.c_[np.ones(n), (features - features.mean(0)) / features.std(0, ddof=1)]
    y = (chances < sigmoid(x @ np.linspace(-1, 1, d + 1))).astype(float)
    w = np.zeros(d + 1)
    losses = []
    for _ in range(steps):
        p = sigmoid(x.dot(w))
        losses.append(-np.mean(y * np.log(p + 1e-12) + (1 - y) * np.log(1 - p + 1e-12)))
        w -= 0.5 * (x.T.dot(p - y) / n + 1e-3 * w)
    return w, losses


def principal_components(k: int, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading components of random walks. Returns their shares of the variance, and the scores."""
    data = np.cumsum(noise, axis=1)
    centred = data - np.mean(data, axis=0)
    values, vectors = np.linalg.eigh(np.cov(centred, rowvar=False))
    order = np.argsort(values)[::-1][:k]
    components = vectors[:, order]
    components *= np.sign(components[-1])
    return values[order] / values.sum(), centred @ components


def kernel_density(points: int, sample: np.ndarray) -> tuple[np.ndarray, float]:
    """A Gaussian estimate with Silverman's bandwidth. Returns it and its integral."""
    q75, q25 = np.percentile(sample, [75, 25])
    h = 0.9 * min(np.std(sample, ddof=1), (q75 - q25) / 1.34) * len(sample) ** -0.2
    grid = np.linspace(sample.min() - 3 * h, sample.max() + 3 * h, points)
    u = np.subtract.outer(grid, sample) / h
    density = np.exp(-0.5 * u**2).sum(axis=1) / (len(sample) * h * np.sqrt(2 * np.pi))
    return density, float(np.trapezoid(density, grid))


def nearest_neighbours(k: int, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Classifies points by the vote of the k nearest, whose class is their quadrant."""
    labels = 2 * (train[:, 0] > 0) + (train[:, 1] > 0)
    distances = np.sum(test**2, 1)[:, None] - 2 * np.dot(test, train.T) + np.sum(train**2, 1)
    nearest = np.argpartition(distances, k, axis=1)[:, :k]
    votes = np.zeros((len(test), 4), int)
    np.add.at(votes, (np.arange(len(test))[:, None], labels[nearest]), 1)
    return np.asarray(np.argmax(votes, axis=1))


def metropolis(draws: int) -> np.ndarray:
    """A random walk over a Gaussian in three dimensions. Returns the chain's means and deviations."""
    np.random.seed(2)
    mean, deviation = np.array([1.0, 2.0, 3.0]), np.array([1.0, 0.8, 1.2])

    def log_density(x: np.ndarray) -> float:
        return float(-0.5 * np.sum(((x - mean) / deviation) ** 2))

    x = np.zeros(3)
    current = log_density(x)
    chain = np.empty((draws, 3))
    for i in range(draws):
        proposal = x + np.random.normal(0, 1.2, size=3)
        proposed = log_density(proposal)
        if np.log(np.random.rand()) < proposed - current:
            x, current = proposal, proposed
        chain[i] = x
    kept = chain[draws // 10 :]
    return np.concatenate([kept.mean(axis=0), kept.std(axis=0)])

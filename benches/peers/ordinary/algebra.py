"""The textbook factorisations and solvers."""

from typing import Any

import numpy as np


def cholesky(noise: np.ndarray) -> np.ndarray:
    """The lower factor of a positive definite matrix, a column at a time."""
    n = len(noise)
    a = noise @ noise.T + n * np.eye(n)
    lower: np.ndarray = np.zeros_like(a)
    for j in range(n):
        lower[j, j] = np.sqrt(a[j, j] - np.dot(lower[j, :j], lower[j, :j]))
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
    return lower


def householder_qr(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Q and R, by reflections."""
    m, n = a.shape
    q, r = np.eye(m), a.copy()
    for k in range(min(m - 1, n)):
        v = r[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        r[k:, k:] -= 2 * np.outer(v, v @ r[k:, k:])
        q[:, k:] -= 2 * np.outer(q[:, k:] @ v, v)
    return q, np.triu(r)


def gaussian_elimination(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Solves a system, with partial pivoting and back substitution."""
    n = len(b)
    m = np.hstack([a, b.reshape(-1, 1)])
    for k in range(n - 1):
        pivot: Any = k + np.argmax(np.abs(m[k:, k]))
        if pivot != k:
            m[[k, pivot]] = m[[pivot, k]]
        m[k + 1 :, k:] -= np.outer(m[k + 1 :, k] / m[k, k], m[k, k:])
    x = np.zeros(n)
    for i in reversed(range(n)):
        x[i] = (m[i, -1] - m[i, i + 1 : n] @ x[i + 1 :]) / m[i, i]
    return x


def conjugate_gradients(steps: int, source: np.ndarray) -> tuple[np.ndarray, float]:
    """Poisson's equation on a square, without a matrix. Returns the solution and the residual's norm."""

    def apply(u: np.ndarray) -> np.ndarray:
        out: np.ndarray = 4 * u
        out[1:, :] -= u[:-1, :]
        out[:-1, :] -= u[1:, :]
        out[:, 1:] -= u[:, :-1]
        out[:, :-1] -= u[:, 1:]
        return out

    x = np.zeros_like(source)
    r = source - apply(x)
    p = r.copy()
    old = np.vdot(r, r)
    for _ in range(steps):
        ap = apply(p)
        alpha = old / np.vdot(p, ap)
        x += alpha * p
        r -= alpha * ap
        new = np.vdot(r, r)
        if np.sqrt(new) < 1e-8:
            break
        p = r + (new / old) * p
        old = new
    return x, float(np.linalg.norm(r))

"""Molecules, stars and plasma."""

import numpy as np


def lennard_jones(side: int, steps: int, velocities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Velocity Verlet for side**3 atoms in a periodic box. Returns positions, energies and the pair counts."""
    n = side**3
    box, dt, cutoff = (n / 0.8) ** (1 / 3), 0.004, 2.5
    pos = (np.indices((side, side, side)).reshape(3, -1).T + 0.5) * box / side
    vel = velocities - velocities.mean(axis=0)

    def forces(pos: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        d = pos[:, np.newaxis, :] - pos[np.newaxis, :, :]
        d -= box * np.round(d / box)
        r2 = np.sum(d**2, axis=-1)
        np.fill_diagonal(r2, np.inf)
        inverse6 = np.where(r2 < cutoff**2, 1 / r2**3, 0.0)
        magnitude = 24 * (2 * inverse6**2 - inverse6) / r2
        return np.einsum("ij,ijk->ik", magnitude, d), 2 * np.sum(inverse6**2 - inverse6), r2

    force, potential, r2 = forces(pos)
    energies = []
    for _ in range(steps):
        vel += 0.5 * dt * force
        pos = (pos + dt * vel) % box
        force, potential, r2 = forces(pos)
        vel += 0.5 * dt * force
        energies.append(potential + 0.5 * np.sum(vel**2))
    pairs, _ = np.histogram(np.sqrt(r2[np.triu_indices(n, k=1)]), bins=40, range=(0, box / 2))
    return pos, np.array(energies), pairs


def n_body(steps: int, pos: np.ndarray, vel: np.ndarray) -> tuple[np.ndarray, float]:
    """Leapfrog for a softened star cluster. Returns the positions and the total energy."""
    n = len(pos)
    dt, softening = 0.01, 0.1
    mass = 20.0 * np.ones((n, 1)) / n
    vel -= np.mean(mass * vel, 0) / np.mean(mass)

    def acceleration(pos: np.ndarray) -> np.ndarray:
        x, y, z = pos[:, 0:1], pos[:, 1:2], pos[:, 2:3]
        dx, dy, dz = x.T - x, y.T - y, z.T - z
        inverse_r3 = (dx**2 + dy**2 + dz**2 + softening**2) ** -1.5
        return np.hstack(((dx * inverse_r3) @ mass, (dy * inverse_r3) @ mass, (dz * inverse_r3) @ mass))

    acc = acceleration(pos)
    for _ in range(steps):
        vel += acc * dt / 2
        pos += vel * dt
        acc = acceleration(pos)
        vel += acc * dt / 2
    r = np.linalg.norm(pos[:, None] - pos[None, :], axis=2)
    potential = -np.sum(np.triu(mass * mass.T / np.hypot(r, softening), 1))
    return pos, float(0.5 * np.sum(mass * vel**2) + potential)


def particle_in_cell(steps: int, places: np.ndarray, thermal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two-stream instability of a plasma in one dimension. Returns the velocities and the field's energy."""
    n = places.size
    cells, length, dt = 256, 50.0, 0.2
    dx = length / cells
    pos = places * length
    vel = 3.0 + thermal
    vel[n // 2 :] *= -1
    vel *= 1 + 0.1 * np.sin(2 * np.pi * pos / length)
    k = 2 * np.pi * np.fft.rfftfreq(cells, dx)
    k[0] = 1

    energy = np.empty(steps)
    for step in range(steps):
        left = np.floor(pos / dx).astype(int)
        weight = pos / dx - left
        right = np.mod(left + 1, cells)
        density = np.bincount(left, weights=1 - weight, minlength=cells)
        density += np.bincount(right, weights=weight, minlength=cells)
        field = np.fft.irfft(np.fft.rfft(1 - density * cells / n) / (1j * k))
        vel -= dt * ((1 - weight) * field[left] + weight * field[right])
        pos = np.mod(pos + dt * vel, length)
        energy[step] = 0.5 * np.dot(field, field) * dx
    return vel, energy

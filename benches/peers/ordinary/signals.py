"""Signal processing."""

import numpy as np


def spectrogram(noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A chirp in noise. Returns the power in decibels, and the line fitted to its peaks."""
    rate, width, hop = 16000, 512, 128
    t = np.arange(len(noise)) / rate
    signal = np.sin(2 * np.pi * (200 * t + 3000 * t**2 / t[-1])) + 0.3 * noise
    frames = np.lib.stride_tricks.sliding_window_view(signal, width)[::hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(width), axis=1)) ** 2
    decibels = 10 * np.log10(power + 1e-6)
    peaks = np.fft.rfftfreq(width, 1 / rate)[np.argmax(decibels, axis=1)]
    return decibels, np.polyfit(t[: len(frames) * hop : hop], peaks, 1)


def band_pass(taps: int, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Designs a filter by the window method and applies it. Returns its gain, its phase and the envelope."""
    m = np.arange(taps) - (taps - 1) / 2
    h = (0.4 * np.sinc(0.4 * m) - 0.2 * np.sinc(0.2 * m)) * np.hamming(taps)
    response = np.fft.rfft(h, 2048)
    phase = np.unwrap(np.angle(response[220:400]))
    filtered = np.convolve(signal, h, mode="same")
    envelope = np.sqrt(np.convolve(filtered**2, np.ones(32) / 32, "valid"))
    return np.abs(response), phase, envelope[::4]


def kalman(noise: np.ndarray) -> np.ndarray:
    """Tracks a point that circles in the plane, from noisy positions."""
    dt = 0.1
    t = dt * np.arange(len(noise))
    measured = np.stack([10 * np.cos(0.1 * t), 10 * np.sin(0.1 * t)], axis=1) + noise
    f = np.block([[np.eye(2), dt * np.eye(2)], [np.zeros((2, 2)), np.eye(2)]])
    h = np.eye(2, 4)
    q, r = np.diag([1e-4, 1e-4, 1e-2, 1e-2]), np.identity(2)
    x, p = np.zeros(4), 100 * np.eye(4)
    track = np.zeros((len(measured), 4))
    for i, z in enumerate(measured):
        x = f @ x
        p = f @ p @ f.T + q
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
        x = x + gain @ (z - h @ x)
        p = (np.eye(4) - gain @ h) @ p
        track[i] = x
    return track

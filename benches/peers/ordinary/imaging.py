"""Image processing."""

import numpy as np


def median_filter(image: np.ndarray) -> np.ndarray:
    """The median of each 5 by 5 neighbourhood."""
    padded = np.pad(image, 2, mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 5))
    return np.asarray(np.median(windows, axis=(-2, -1)), dtype=image.dtype)


def correlate(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    rows, columns = image.shape
    padded = np.pad(image, kernel.shape[0] // 2, mode="edge")
    out = np.zeros_like(image)
    for i in range(kernel.shape[0]):
        for j in range(kernel.shape[1]):
            out += kernel[i, j] * padded[i : i + rows, j : j + columns]
    return out


def canny(image: np.ndarray) -> np.ndarray:
    """Edges: a blur, Sobel's gradient, suppression of what is not a ridge, and hysteresis."""
    bell = np.exp(-(np.arange(-2, 3) ** 2) / (2 * 1.4**2))
    smooth = correlate(image, np.outer(bell, bell) / bell.sum() ** 2)
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=float)
    gx, gy = correlate(smooth, sobel), correlate(smooth, sobel.T)
    magnitude = np.hypot(gx, gy)
    sector = np.round(np.rad2deg(np.arctan2(gy, gx)) / 45).astype(int) % 4

    ridge = np.zeros(image.shape, bool)
    for index, (di, dj) in enumerate([(0, 1), (1, 1), (1, 0), (1, -1)]):
        ahead = np.roll(magnitude, (di, dj), (0, 1))
        behind = np.roll(magnitude, (-di, -dj), (0, 1))
        ridge |= (sector == index) & (magnitude >= ahead) & (magnitude >= behind)

    low, high = np.percentile(magnitude, [80, 95])
    weak = ridge & (magnitude > low)
    edges: np.ndarray = ridge & (magnitude > high)
    for _ in range(8):
        grown = edges.copy()
        grown[1:] |= edges[:-1]
        grown[:-1] |= edges[1:]
        grown[:, 1:] |= edges[:, :-1]
        grown[:, :-1] |= edges[:, 1:]
        edges = np.logical_and(grown, weak)
    return edges.astype(np.uint8) * 255


def equalise(rgb: np.ndarray) -> np.ndarray:
    """Histogram equalisation of each channel of an 8-bit picture."""
    channels = []
    for c in range(3):
        channel = rgb[..., c]
        counts, _ = np.histogram(channel.ravel(), 256, (0, 256))
        cdf = counts.cumsum()
        least = cdf[np.nonzero(cdf)[0][0]]
        table = np.clip((cdf - least) * 255 // (cdf[-1] - least), 0, 255).astype("uint8")
        channels.append(table[channel])
    return np.dstack(channels)


def richardson_lucy(steps: int, image: np.ndarray) -> np.ndarray:
    """Blurs a picture, and deconvolves it again."""
    rows, columns = image.shape
    y, x = np.mgrid[-rows // 2 : rows // 2, -columns // 2 : columns // 2]
    psf = np.exp(-(x**2 + y**2) / (2 * 2.0**2))
    otf = np.fft.rfft2(np.fft.ifftshift(psf / psf.sum()))

    def blur(picture: np.ndarray, transfer: np.ndarray) -> np.ndarray:
        return np.fft.irfft2(np.fft.rfft2(picture) * transfer, s=picture.shape)

    observed = blur(image, otf)
    estimate = np.full(image.shape, observed.mean())
    for _ in range(steps):
        ratio = observed / np.maximum(blur(estimate, otf), 1e-12)
        estimate *= blur(ratio, np.conj(otf))
    return estimate.clip(0, 1)


def back_projection(angles: int, sinogram: np.ndarray) -> np.ndarray:
    """Tomography: filters each projection with a ramp, and smears it back over the picture."""
    n = sinogram.shape[1]
    filtered = np.real(np.fft.ifft(np.fft.fft(sinogram, axis=1) * np.abs(np.fft.fftfreq(n)), axis=1))
    detector = np.arange(n) - (n - 1) / 2
    x, y = np.meshgrid(detector, detector)
    picture = np.zeros((n, n))
    for projection, theta in zip(filtered, np.radians(np.linspace(1, 179, angles)), strict=True):
        picture += np.interp(x * np.cos(theta) + y * np.sin(theta), detector, projection, left=0, right=0)
    return picture * np.pi / angles

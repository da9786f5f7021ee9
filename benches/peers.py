"""The peers' side of fusewire-bench, which embeds this file.

`peers.py install VENV` prints the peers as JSON, each with a Python that has it.

`peers.py serve PEER WORKLOAD` exchanges lines of JSON. It reads {inputs, positions}, then for each input
{dtype, shape} and its bytes, and answers once they are resident. It answers each later {warm_ups, calls}
with {seconds, outputs}, where an output is its shape and its values at the positions.
"""

import json
import math
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Array = Any  # Each peer has its own type.


class NumPy:
    """The workloads in NumPy. A peer with a like API derives from this, and overrides what differs."""

    def __init__(self) -> None:
        import numpy

        self.xp: Any = numpy

    def upload(self, array: Array) -> Array:
        return array

    def download(self, array: Array) -> Array:
        return array

    def compile(self, workload: Callable[..., Any]) -> Callable[..., Any]:
        return workload

    def wait(self, results: Any) -> None:
        """Returns once the results are computed."""

    def axpy(self, a: Array, b: Array) -> Array:
        return a * 2.5 + b

    def black_scholes(self, spot: Array, strike: Array, years: Array) -> Array:
        xp = self.xp

        def cdf(d: Array) -> Array:
            k = 1 / (abs(d) * 0.2316419 + 1)
            series = k * 1.330274429
            for coefficient in (-1.821255978, 1.781477937, -0.356563782, 0.31938153):
                series = (series + coefficient) * k
            tail = xp.exp(d * -0.5 * d) * 0.3989423 * series
            return xp.where(d > 0, 1 - tail, tail)

        spread = xp.sqrt(years) * 0.3
        d = (xp.log(spot / strike) + years * 0.065) / spread
        return spot * cdf(d) - strike * xp.exp(years * -0.02) * cdf(d - spread)

    def pi(self, x: Array, y: Array) -> Array:
        return self.xp.count_nonzero(x * x + y * y <= 1)

    def life(self, grid: Array) -> Array:
        offsets = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if (i, j) != (0, 0)]
        neighbours = total([self.xp.roll(grid, offset, (0, 1)) for offset in offsets])
        return ((neighbours == 3) | ((neighbours == 2) & (grid == 1))).astype(self.xp.uint8)

    def blur(self, image: Array) -> Array:
        taps = list(enumerate((0.0625, 0.25, 0.375, 0.25, 0.0625)))
        inner = len(image) - 4
        across = total([image[:, k : k + inner] * tap for k, tap in taps])
        return total([across[k : k + inner] * tap for k, tap in taps])

    def rotate(self, image: Array) -> Array:
        xp, side = self.xp, len(image)
        column = xp.arange(side, dtype=xp.float32) - side / 2
        row = column[:, None]
        x = xp.clip(column * 0.8660254 - row * 0.5 + side / 2, 0, side - 1.01)
        y = xp.clip(row * 0.8660254 + column * 0.5 + side / 2, 0, side - 1.01)
        top, left = y.astype(xp.int32), x.astype(xp.int32)
        u, v = (y - xp.floor(y))[:, :, None], (x - xp.floor(x))[:, :, None]
        upper, lower = (image[i, left] * (1 - v) + image[i, left + 1] * v for i in (top, top + 1))
        return upper * (1 - u) + lower * u

    def mandelbrot(self, xs: Array, ys: Array) -> Array:
        """Drops the points that escape, so that it does no more arithmetic than a loop for each point."""
        xp = self.xp
        re, im = (axis.ravel() for axis in xp.meshgrid(xs, ys))
        x, y, live = re, im, xp.arange(re.size)
        trips = xp.full(re.size, 255, xp.int32)
        for trip in range(255):
            xx, yy = x * x, y * y
            inside = xx + yy < 4
            x, y = xx - yy + re, x * 2 * y + im
            if not inside.all():
                trips[live[~inside]] = trip
                x, y, re, im, live = (array[inside] for array in (x, y, re, im, live))
        return trips.reshape(len(ys), len(xs))

    def softmax(self, a: Array) -> Array:
        powers = self.xp.exp(a - a.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def scan(self, a: Array) -> Array:
        return self.xp.cumsum(a, 0)

    def histogram(self, a: Array) -> Array:
        return self.xp.bincount(a, minlength=256)

    def sort(self, a: Array) -> Array:
        return self.xp.sort(a)

    def matmul(self, a: Array, b: Array) -> Array:
        return a @ b

    def nbody(self, *coordinates: Array) -> tuple[Array, ...]:
        dx, dy, dz = (axis - axis[:, None] for axis in coordinates)
        nearness = 1 / self.xp.sqrt(dx * dx + dy * dy + dz * dz + 1e-3)
        pull = nearness * nearness * nearness
        return tuple((offset * pull).sum(1) for offset in (dx, dy, dz))


def total(terms: list[Array]) -> Array:
    """Unlike `sum` alone, this spends no pass on adding to zero."""
    return sum(terms[1:], terms[0])


@dataclass
class Peer:
    package: str
    workloads: type[NumPy]
    on_gpu: bool = False


PEERS = {"numpy": Peer("numpy", NumPy)}


def installed_version(python: Path, package: str) -> str | None:
    if not python.exists():
        return None
    query = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"
    answer = subprocess.run([python, "-c", query, package], capture_output=True, text=True, check=False)
    return answer.stdout.strip() or None


def install(name: str, peer: Peer, folder: Path) -> dict[str, object]:
    """Prefers this Python, where it has the peer already."""
    private = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    python = Path(sys.executable) if installed_version(Path(sys.executable), peer.package) else private
    if not installed_version(python, peer.package):
        print(f"installing {peer.package} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", peer.package], stdout=sys.stderr, check=True)
    version = f"{peer.package} {installed_version(python, peer.package)}"
    return {"name": name, "version": version, "on_gpu": peer.on_gpu, "python": str(python)}


def serve(peer: NumPy, workload: str) -> None:
    import numpy

    requests = sys.stdin.buffer

    def read_array() -> Array:
        header = json.loads(requests.readline())
        dtype, shape = numpy.dtype(header["dtype"]), header["shape"]
        data = requests.read(dtype.itemsize * math.prod(shape))
        # The copy has NumPy's own alignment and page size.
        return numpy.frombuffer(data, dtype).reshape(shape).copy()

    def run(calls: int) -> Any:
        results = None
        for _ in range(calls):
            results = function(*inputs)
        peer.wait(results)
        return results

    case = json.loads(requests.readline())
    inputs = [peer.upload(read_array()) for _ in range(case["inputs"])]
    function = peer.compile(getattr(peer, workload))
    peer.wait(inputs)
    print("{}", flush=True)
    for request in map(json.loads, requests):
        run(request["warm_ups"])
        start = time.perf_counter()
        results = run(request["calls"])
        seconds = time.perf_counter() - start
        results = results if isinstance(results, tuple) else (results,)
        arrays = [numpy.asarray(peer.download(result)) for result in results]
        outputs = [
            {"shape": array.shape, "values": array.ravel()[positions].tolist()}
            for array, positions in zip(arrays, case["positions"], strict=True)
        ]
        del results, arrays
        print(json.dumps({"seconds": seconds, "outputs": outputs}), flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["install", folder]:
            print(json.dumps([install(name, peer, Path(folder)) for name, peer in PEERS.items()]))
        case ["serve", name, workload]:
            serve(PEERS[name].workloads(), workload)
        case _:
            sys.exit(__doc__)

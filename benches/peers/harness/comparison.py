"""Measures a table of `Row`s on some of Fusewire's devices, which share one timing of the peers."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy

from .engines import Engine, Fusewire, NumPy, installed, is_gpu
from .limits import Limits, measure_limits
from .options import parser_for
from .report import Cells, Report
from .rows import TOLERANCES, Row, least_bytes
from .trials import attempt, brief, difference, median_seconds, size_for

# The libraries and drivers read these as they start. With them, a first call finds nothing on disk.
COLD_START = {
    "FUSEWIRE_CACHE": "off",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "CUDA_CACHE_DISABLE": "1",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "POCL_KERNEL_CACHE": "0",
    "__GL_SHADER_DISK_CACHE": "0",
}


class Run(NamedTuple):
    own: Sequence[Engine]
    peers: Sequence[Engine]
    size: str
    samples: int
    limits: Limits

    def headings(self) -> list[str]:
        names = [peer.name for peer in self.peers]
        return [
            "fusewire ms",
            *(f"{name} ms" for name in names),
            *(["speed-up"] if names else []),
            "of limit",
            "first ms",
            *(["jax first ms", "first speed-up"] if "jax" in names else []),
            "difference",
        ]

    def measure(self, name: str, row: Row) -> dict[str, Cells]:
        """The cells of each device that can run the row. The timed results are compared with every peer's."""
        for engine in (*self.own, *self.peers):
            engine.reset(row.dtype)
        hosts = row.hosts(self.size)
        ours = attempt(name, self.own, lambda engine: row.trial(engine, hosts))
        rivals = attempt(name, self.peers if ours else (), lambda engine: row.trial(engine, hosts))
        times = median_seconds(ours | rivals, self.samples, self.size)
        wanted = [trial.fetched() for trial in rivals.values() or [row.trial(NumPy(), hosts)]]
        flops = row.flops(*getattr(row, self.size))

        lines = {}
        for device, trial in ours.items():
            got = trial.fetched()
            cells = {f"{rival} ms": 1e3 * times[rival] for rival in rivals}
            cells["fusewire ms"], cells["first ms"] = 1e3 * times[device], 1e3 * trial.first
            least = self.limits.least_seconds(least_bytes(hosts, got), flops, row.dtype)
            cells["of limit"] = least / times[device]
            cells["difference"] = float(numpy.max([difference(got, each) for each in wanted]))
            if rivals:
                cells["speed-up"] = min(times[rival] for rival in rivals) / times[device]
            if "jax" in rivals:
                cells["jax first ms"] = 1e3 * rivals["jax"].first
                cells["first speed-up"] = rivals["jax"].first / trial.first
            lines[device] = cells
        return lines


class Table(NamedTuple):
    title: str
    rows: dict[str, Row]
    cpu_peers: Sequence[str]
    gpu_peers: Sequence[str]

    def print(
        self,
        devices: Sequence[str],
        samples: int,
        share: float = 1,
        only: Collection[str] = (),
        peer_names: Sequence[str] | None = None,
    ) -> None:
        """Prints Markdown. A speed-up is over the best peer. A share under 1 takes the small sizes."""
        if len({is_gpu(device) for device in devices}) > 1:
            raise SystemExit("the devices share their peers, so they must be all CPUs or all GPUs")
        rows, size = {name: self.rows[name] for name in only or self.rows}, size_for(devices[0], share)
        usual = self.gpu_peers if is_gpu(devices[0]) else self.cpu_peers
        own = [Fusewire(device) for device in dict.fromkeys(devices)]
        peers = installed(usual if peer_names is None else peer_names, devices[0])
        # This also starts each library, which a first call would otherwise pay for.
        limits = measure_limits([*own, *peers], sorted({row.dtype for row in rows.values()}), size)
        print(limits, end="\n\n")

        run = Run(own, peers, size, samples, limits)
        report = Report(self.title, rows, run.headings(), ["speed-up", "of limit", "first speed-up"])
        for name, row in rows.items():
            try:
                lines, why = run.measure(name, row), "it does not run"
            except Exception as error:  # noqa: BLE001
                lines, why = {}, brief(error)
            for engine in own:
                if engine.name in lines:
                    report.add(name, engine.name, lines[engine.name], TOLERANCES[row.dtype])
                else:
                    report.fail(name, engine.name, why)
        report.finish()

    def main(self, description: str | None) -> None:
        parser = parser_for(description, self.rows, ["jax", "torch", "numpy"])
        parser.add_argument(
            "--device", nargs="+", default=["cpu"], help="targets, such as cpu, or opencl wgpu"
        )
        options = parser.parse_args()
        os.environ.update(COLD_START)
        self.print(options.device, options.samples, options.share, options.only, options.peers)

"""The peers' side of fusewire-bench, which embeds this folder.

`main.py install VENV DEVICE [PEER]...` prints the peers for `cpu` or `gpu` as JSON, each with a Python that has it.

`main.py serve PEER DEVICE` exchanges lines of JSON. In a request {workload, folder, inputs, outputs}, each input is
{dtype, shape}, with its bytes in the folder's file of its number. The answer tells whether the peer has that workload,
once the inputs are resident and nothing is compiled. A request {warm_ups, calls, transfers} is answered with
{seconds, outputs}, where an output is its {shape}, and then with the bytes of the float64 values at the positions that
were asked for.

`main.py loops TARGET SAMPLES SHARE` prints the table `loops`, with that share of each program's steps.
`main.py scientific TARGET SAMPLES SHARE` prints that table, with that share of each array's elements.
`main.py numpy TARGET SAMPLES SHARE [PROGRAM]...` prints that table, at small sizes if the share is under 1.
`main.py gradients TARGET SAMPLES SHARE` does likewise. `gradients.py --help` lists more options.
So do `applications`, `fresh` and `operations`, which are also scripts.
"""

import importlib
import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from peer import Peer

Array = Any

# Each peer's package, and the module and class that drive it.
PEERS = {
    "numpy": ("numpy", "arrays.NumPy"),
    "jax": ("jax", "compilers.Jax"),
    "torch": ("torch", "compilers.Torch"),
    "torch_compile": ("torch", "compilers.TorchCompile"),
    "numba": ("numba", "loops.Numba"),
    "python": ("fusewire", "package.Fusewire"),
    "halide": ("halide", "pipelines.Halide"),
}
USUAL = {
    "cpu": ["numpy", "jax", "torch_compile", "numba", "halide"],
    "gpu": ["torch", "torch_compile", "jax"],
}


def installed_version(python: Path, package: str) -> str | None:
    if not python.exists():
        return None
    query = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"
    answer = subprocess.run([python, "-c", query, package], capture_output=True, text=True, check=False)
    return answer.stdout.strip() or None


def install(name: str, folder: Path, device: str) -> dict[str, object]:
    """Prefers this Python, where it has the peer already."""
    package = PEERS[name][0]
    private = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    python = Path(sys.executable) if installed_version(Path(sys.executable), package) else private
    if not installed_version(python, package):
        print(f"installing {package} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
        wanted = "jax[cuda13]" if (package, device) == ("jax", "gpu") else package
        subprocess.run([python, "-m", "pip", "install", "-q", "numpy", wanted], stdout=sys.stderr, check=True)
    return {"name": name, "version": f"{package} {installed_version(python, package)}", "python": str(python)}


class Session:
    """One workload on one peer."""

    def __init__(self, peer: "Peer", request: dict[str, Any]) -> None:
        import numpy

        self.peer, self.uploads = peer, request["workload"] == "upload"
        self.positions = [numpy.array(output["positions"]) for output in request["outputs"]]
        self.function = peer.prepare(request["workload"], [output["shape"] for output in request["outputs"]])
        self.host_inputs = [
            numpy.fromfile(Path(request["folder"], str(number)), array["dtype"]).reshape(array["shape"])
            for number, array in enumerate(request["inputs"] if self.function else [])
        ]
        self.inputs = [peer.upload(array) for array in self.host_inputs]
        peer.wait(self.inputs)

    def run(self, calls: int, transfers: bool) -> tuple[Array, ...]:
        assert self.function
        results: Any = ()
        for _ in range(calls):
            uploads = transfers or self.uploads
            inputs = [self.peer.upload(array) for array in self.host_inputs] if uploads else self.inputs
            results = self.function(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        self.peer.wait(results)
        if transfers:
            for result in results:
                self.peer.download(result)
        return tuple(results)

    def sample(self, warm_ups: int, calls: int, transfers: bool) -> bytes:
        self.run(warm_ups, transfers)
        start = time.perf_counter()
        results = self.run(calls, transfers)
        seconds = time.perf_counter() - start
        picked = [self.peer.pick(result, at) for result, at in zip(results, self.positions, strict=True)]
        values = b"".join(self.peer.download(some).astype("float64").tobytes() for some in picked)
        return line({"seconds": seconds, "outputs": [{"shape": tuple(r.shape)} for r in results]}) + values


def line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


def serve(name: str, device: str) -> None:
    # Some libraries print warnings on the standard output, which must hold nothing but the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    module, driver = PEERS[name][1].split(".")
    peer, session = getattr(importlib.import_module(module), driver)(device), None
    for request in map(json.loads, sys.stdin.buffer):
        if "workload" in request:
            del session
            session = Session(peer, request)
            answers.write(line(session.function is not None))
        elif session:
            answers.write(session.sample(**request))
        answers.flush()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["install", folder, device, *chosen]:
            names = [name for name in USUAL[device] if name in chosen or not chosen]
            print(json.dumps([install(name, Path(folder), device) for name in names]))
        case ["serve", name, device]:
            serve(name, device)
        case ["loops", target, samples, share]:
            for table in ("programs", "iterated"):
                importlib.import_module(table).print_table(target, int(samples), float(share))
        case ["scientific", target, samples, share]:
            importlib.import_module("scientific").print_table(target, int(samples), float(share))
        case ["numpy", target, samples, share, *only]:
            importlib.import_module("unchanged").print_table(target, int(samples), float(share), only)
        case ["gradients", target, samples, share]:
            importlib.import_module("gradients").print_table(target, int(samples), float(share))
        case [("applications" | "fresh" | "operations") as table, target, samples, share]:
            importlib.import_module(table).TABLE.print([target], int(samples), float(share))
        case _:
            sys.exit(__doc__)

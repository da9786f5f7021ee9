"""The applications' times with `+reproducible`, over their times without it."""

import statistics

from applications import ROWS
from harness.engines import Fusewire
from harness.options import parser_for
from harness.rows import TOLERANCES, Row
from harness.trials import difference, median_seconds, size_for


def cost(row: Row, device: str, size: str, samples: int) -> float:
    hosts = row.hosts(size)
    trials = {name: row.trial(Fusewire(name), hosts) for name in (device, f"{device}+reproducible")}
    plain, reproducible = median_seconds(trials, samples, size).values()
    error = difference(*(trial.fetched() for trial in trials.values()))
    if not error <= TOLERANCES[row.dtype]:
        raise SystemExit(f"{row.program.__name__} differs between the modes by {error:.1e}")
    return reproducible / plain


def main() -> None:
    parser = parser_for(__doc__, ROWS, [])
    parser.add_argument("--device", default="cpu", help="a target, such as cpu or opencl")
    options = parser.parse_args()
    size, costs = size_for(options.device, options.share), []
    print(f"| Program | `{options.device}` |\n|---|--:|")
    for name in options.only or ROWS:
        costs.append(cost(ROWS[name], options.device, size, options.samples))
        print(f"| {name} | {costs[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | {statistics.geometric_mean(costs):.2f} |")


if __name__ == "__main__":
    main()

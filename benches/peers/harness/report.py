"""A table in Markdown, whose lines are printed as they are measured."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

Cells = dict[str, float]
SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "geometric mean": statistics.geometric_mean,
    "least": min,
    "greatest": max,
}


def text(heading: str, cell: float) -> str:
    if heading == "difference":
        return f"{cell:.0e}"
    if heading == "of limit":
        return f"{cell:.0%}"
    if heading.endswith("first ms"):
        return f"{cell:.0f}"
    return f"{cell:.3f}" if heading.endswith("ms") else f"{cell:.2f}"


class Report:
    """Each device has its own line for a row, and its own summaries of the columns in `ratios`."""

    def __init__(
        self, title: str, names: Collection[str], headings: Sequence[str], ratios: Collection[str]
    ) -> None:
        self.headings, self.ratios = headings, ratios
        self.width = max(map(len, [title, *names, *SUMMARIES]))
        self.passed: dict[str, list[Cells]] = defaultdict(list)
        self.failures: list[str] = []
        self.print_texts(title, "device", headings)
        print(f"|---|---|{'--:|' * len(headings)}", flush=True)

    def print_texts(self, label: str, device: str, texts: Sequence[str]) -> None:
        padded = [
            each.rjust(max(8, len(heading))) for each, heading in zip(texts, self.headings, strict=True)
        ]
        print(f"| {label:<{self.width}} | {device:<6} | {' | '.join(padded)} |", flush=True)

    def print_cells(self, label: str, device: str, cells: Cells) -> None:
        self.print_texts(
            label, device, [text(each, cells[each]) if each in cells else "" for each in self.headings]
        )

    def add(self, name: str, device: str, cells: Cells, tolerance: float) -> None:
        self.print_cells(name, device, cells)
        if cells.get("difference", 0) <= tolerance:
            self.passed[device].append(cells)
        else:
            self.fail(name, device, f"its results differ from a peer's by more than {tolerance}")

    def fail(self, name: str, device: str, why: str) -> None:
        self.failures.append(f"{name} on {device}: {why}")

    def finish(self) -> None:
        for device, lines in self.passed.items():
            columns = {each: [cells[each] for cells in lines if each in cells] for each in self.ratios}
            for label, summary in SUMMARIES.items():
                self.print_cells(
                    label, device, {each: summary(some) for each, some in columns.items() if some}
                )
        if self.failures:
            raise SystemExit("\n".join(["these failed, and are not in the means:", *self.failures]))

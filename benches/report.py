"""Writes results as Markdown tables and as a chart."""

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import product

from clients import GENERATOR, STOCK
from results import TARGETS, WORKS, Results
from scenarios import floor_of
from systems import APACHE, FLUSH, FSYNC, SYSTEMS

QUANTITIES = {
    "first_write_ms": "Launch to first file and row, ms",
    "idle_mib": "Idle memory, MiB",
    "restart_ms": "Restart with a million files, ms",
    "bytes_a_file": "NameNode memory, bytes a file",
    "rate": "Rate",
    "p50_ms": "p50, ms",
    "p99_ms": "p99, ms",
    "cpu_micros": "Server CPU, µs",
    "peak_mib": "Peak memory, MiB",
}
SINGLE_FIGURES = {"first_write_ms": "start", "idle_mib": "start", "restart_ms": "restart", "bytes_a_file": "namespace"}
CLIENTS = {GENERATOR: "`howdah bench`", STOCK: "Stock Java clients"}
COLOURS = {GENERATOR: "#2f81f7", STOCK: "#d29922"}


def number(value: float | None) -> str:
    """With two digits or more."""
    return "" if value is None else f"{value:,.0f}" if value >= 10 else f"{value:#.2g}"


def spread(samples: Sequence[float]) -> str:
    return f"{number(statistics.median(samples))} ({number(min(samples))} to {number(max(samples))})" if samples else ""


def table(heading: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    rule = ["---" if column < text_columns else "---:" for column in range(len(heading))]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (heading, rule, *rows))


def targets(results: Results) -> Iterator[list[str]]:
    for target in TARGETS:
        reached = []
        for work in target.works:
            if ratio := results.advantage(target.client, work, target.quantity, target.against_floor):
                shown = f"{ratio:.2f}" if abs(ratio / target.least - 1) < 0.05 else number(ratio)
                reached.append(f"{work} {shown}" if ratio >= target.least else f"**{work} {shown}**")
        quantity = QUANTITIES[target.quantity].split(",")[0] + " against the floor" * target.against_floor
        if reached:
            yield [quantity, CLIENTS[target.client], ", ".join(reached), f"{target.least:g}"]


def floors(results: Results) -> Iterator[list[str]]:
    for work, (client, title) in product(WORKS, CLIENTS.items()):
        sides = ((APACHE, client), (FLUSH, client), (FLUSH, floor_of(client)))
        if results.samples(*sides[-1], work, "rate") and not work.startswith("first-scan"):
            cells = ((results.median(*side, work, by) for side in sides) for by in ("rate", "cpu_micros"))
            yield [work, title, *(" / ".join(number(it) or "-" for it in cell) for cell in cells)]


def markdown(results: Results) -> str:
    systems = ["Apache", "Howdah", "Howdah, `fsync`"]
    starts = [
        [QUANTITIES[quantity], *(spread(results.samples(system, GENERATOR, work, quantity)) for system in SYSTEMS)]
        for quantity, work in SINGLE_FIGURES.items()
    ]
    sections = {
        "Targets": table(["What", "Client", "Times better; a miss is bold", "Target"], list(targets(results)), 3),
        "Start and memory": table(["", *systems], starts),
    }
    paired = ("p50_ms", "p99_ms", "cpu_micros", "peak_mib")
    for client, title in CLIENTS.items():
        rows = [
            [
                work,
                *(spread(results.samples(system, client, work, "rate")) for system in (APACHE, FLUSH, FSYNC)),
                *(" / ".join(number(results.median(it, client, work, by)) for it in (APACHE, FLUSH)) for by in paired),
            ]
            for work in WORKS
            if any(results.samples(system, client, work, "rate") for system in SYSTEMS)
        ]
        sections[title] = table(["Work", *systems, *(QUANTITIES[by] for by in paired)], rows)
    heading = ["Work", "Client", "Rate: Apache / Howdah / floor", QUANTITIES["cpu_micros"]]
    sections["Floors"] = table(heading, list(floors(results)), 2)
    return "\n".join(f"## {title}\n\n{text}" for title, text in sections.items())


def chart(results: Results) -> str:
    """Howdah's rate over Apache's, as bars from 1 on a logarithmic axis. Its colours suit light and dark pages."""
    left, top, row_height, doubling = 250, 56, 22, 80
    ratios = {work: {client: results.advantage(client, work, "rate") for client in CLIENTS} for work in WORKS}
    rows = [(work, found) for work, found in ratios.items() if any(found.values())]
    bottom = top + row_height * len(rows)

    def x(ratio: float) -> float:
        return round(left + doubling * (1 + math.log2(min(max(ratio, 0.5), 64))), 1)

    parts = ['<text x="0" y="16" font-weight="bold">Howdah\'s rate, in times that of Apache</text>']
    for place, (client, title) in enumerate(CLIENTS.items()):
        parts.append(f'<text x="{x(1) + 130 * place}" y="16" fill="{COLOURS[client]}">■ {title.strip("`")}</text>')
    for tick in (0.5, 1, 2, 4, 8, 16, 32):
        parts.append(f'<path d="M{x(tick)} {top - 6}V{bottom}" stroke="#888" opacity="{1 if tick == 1 else 0.25}"/>')
        parts.append(f'<text x="{x(tick)}" y="{top - 12}" text-anchor="middle">{tick}</text>')
    for row, (work, found) in enumerate(rows):
        y = top + row_height * row
        parts.append(f'<text x="{left - 10}" y="{y + 13}" text-anchor="end">{work}</text>')
        for place, (client, ratio) in enumerate(found.items()):
            if ratio:
                line = f"M{x(1)} {y + 5 + 8 * place}H{x(ratio)}"
                parts.append(f'<path d="{line}" stroke="{COLOURS[client]}" stroke-width="7"/>')
    size = f'width="{x(64) + 10}" height="{bottom + 6}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#888">'
    return "\n".join([opening, *parts, "</svg>\n"])

"""The figures of all runs, and the ratios that Howdah aims for."""

import statistics
from dataclasses import dataclass

from clients import GENERATOR, STOCK
from scenarios import BEYOND_MEMORY, ON_DISK, Figures, floor_of
from systems import APACHE, FLUSH

LOOKUPS, CHANGES = ("stat", "locate", "list"), ("mkdirs", "create", "rename", "delete")
SMALL_FILES = ("small-files x1", "small-files x3")
STREAMS = tuple(f"{way} x{replicas}{ram}" for ram in ("", " in RAM") for way in ("write", "read") for replicas in "13")
WRITES = tuple(work for work in STREAMS if work.startswith("write"))
MIXES, BULK = ("ycsb-a", "ycsb-b", "ycsb-c", "ycsb-f"), ("load", "first-scan", "scan", "filtered-scan")
AS_IT_COMES = tuple(f"{work} as it comes" for work in SMALL_FILES)
STORED = tuple(work + ON_DISK for work in ("ycsb-c", "first-scan", "scan"))
UNCACHED = tuple(work + BEYOND_MEMORY for work in ("load", "ycsb-b", "ycsb-c", "scan"))
WORKS = (*LOOKUPS, *CHANGES, *SMALL_FILES, *AS_IT_COMES, *STREAMS, *MIXES, *BULK, *STORED, *UNCACHED)


@dataclass
class Target:
    works: tuple[str, ...]
    client: str
    quantity: str
    least: float
    """How many times better Howdah is to be."""
    against_floor: bool = False


TARGETS = (
    Target(("start",), GENERATOR, "first_write_ms", 300),
    Target(("start",), GENERATOR, "idle_mib", 50),
    Target(("restart",), GENERATOR, "restart_ms", 15),
    Target(("namespace",), GENERATOR, "bytes_a_file", 2.5),
    *(
        target
        for client in (GENERATOR, STOCK)
        for target in (
            Target(LOOKUPS, client, "cpu_micros", 4),
            Target(LOOKUPS, client, "cpu_micros", 0.77, against_floor=True),
            Target(WRITES, client, "rate", 2),
            Target(WRITES, client, "rate", 0.8, against_floor=True),
        )
    ),
    Target(STORED, STOCK, "cpu_micros", 4),
    Target(STORED, STOCK, "rate", 2),
)


@dataclass
class Results:
    runs: dict[str, list[Figures]]
    """By system. A scenario's run is one entry."""

    def samples(self, system: str, client: str, work: str, quantity: str) -> list[float]:
        measured = (figures.get(client, {}).get(work, {}) for figures in self.runs.get(system, []))
        return [figure[quantity] for figure in measured if quantity in figure]

    def median(self, system: str, client: str, work: str, quantity: str) -> float | None:
        samples = self.samples(system, client, work, quantity)
        return statistics.median(samples) if samples else None

    def advantage(self, client: str, work: str, quantity: str, against_floor: bool = False) -> float | None:
        """How many times better Howdah's median is: a rate higher, and all else lower."""
        rival = (FLUSH, floor_of(client)) if against_floor else (APACHE, client)
        ours, theirs = self.median(FLUSH, client, work, quantity), self.median(*rival, work, quantity)
        if not ours or not theirs:
            return None
        return ours / theirs if quantity == "rate" else theirs / ours

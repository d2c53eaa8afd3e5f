"""The figures of all runs, and the ratios that Howdah aims for."""

import statistics
from dataclasses import dataclass

from clients import FIRST_SCAN, GENERATOR, STOCK
from scenarios import PLAIN, Figures
from systems import APACHE, FLUSH

LOOKUPS, CHANGES = ("stat", "locate", "list"), ("mkdirs", "create", "rename", "delete")
SMALL_FILES = ("small-files x1", "small-files x3")
STREAMS = tuple(f"{way} x{replicas}{ram}" for ram in ("", " in RAM") for way in ("write", "read") for replicas in "13")
MIXES, BULK = ("ycsb-a", "ycsb-b", "ycsb-c", "ycsb-f"), ("load", FIRST_SCAN, "scan", "filtered-scan")
AS_IT_COMES = tuple(f"{work} as it comes" for work in SMALL_FILES)
WORKS = (*LOOKUPS, *CHANGES, *SMALL_FILES, *AS_IT_COMES, *STREAMS, *MIXES, *BULK)


@dataclass
class Target:
    works: tuple[str, ...]
    client: str
    quantity: str
    least: float
    """How many times better Howdah is to be."""
    against_plain_copy: bool = False


TARGETS = (
    Target(("start",), GENERATOR, "first_write_ms", 300),
    Target(("start",), GENERATOR, "idle_mib", 50),
    Target(("restart",), GENERATOR, "restart_ms", 10),
    Target(("namespace",), GENERATOR, "bytes_a_file", 2),
    Target(LOOKUPS, GENERATOR, "rate", 3),
    Target(LOOKUPS, GENERATOR, "cpu_micros", 4),
    Target(CHANGES, GENERATOR, "rate", 3),
    Target(AS_IT_COMES, STOCK, "rate", 10),
    Target(SMALL_FILES, STOCK, "rate", 3),
    Target(SMALL_FILES, GENERATOR, "rate", 3),
    Target(STREAMS, GENERATOR, "rate", 1),
    Target(STREAMS, GENERATOR, "cpu_micros", 1),
    Target(STREAMS, GENERATOR, "rate", 0.8, against_plain_copy=True),
    Target(MIXES, GENERATOR, "rate", 5),
    Target(MIXES, GENERATOR, "cpu_micros", 5),
    Target(MIXES, GENERATOR, "p99_ms", 3),
    Target(MIXES, STOCK, "rate", 2),
    Target(BULK, GENERATOR, "rate", 4),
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

    def advantage(self, client: str, work: str, quantity: str, against_plain_copy: bool = False) -> float | None:
        """How many times better Howdah's median is: a rate higher, and all else lower."""
        rival = (FLUSH, PLAIN) if against_plain_copy else (APACHE, client)
        ours, theirs = self.median(FLUSH, client, work, quantity), self.median(*rival, work, quantity)
        if not ours or not theirs:
            return None
        return ours / theirs if quantity == "rate" else theirs / ours

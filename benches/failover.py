"""The longest pause of stock clients when a machine of three fails, and what three NameNodes cost. It needs root."""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import pairwise
from pathlib import Path

from clients import GENERATOR, Round, drive
from harness import INTEROP
from harness.cluster import Howdah
from harness.jvm import Programs
from harness.network import hosts_at
from harness.trio import KINDS, Clients, Trio

Samples = dict[str, dict[str, list[float]]]
WARM_UP_SECONDS = 5


@contextmanager
def hand_over(trio: Trio, _leader: str) -> Iterator[None]:
    assert trio.howdah("admin", "namenodes", "transfer").returncode == 0
    yield


FAULTS: dict[str, Callable[[Trio, str], AbstractContextManager[None]]] = {
    "kill -9": Trio.killed,
    "Hand-over": hand_over,
    "Silence": Trio.cut_off,
}


def pauses(home: Path, samples: Samples) -> None:
    """In a new cluster the first machine has the leader and the active Master, so each fault strikes both."""
    java = Programs(INTEROP / "java")
    for name, fault in FAULTS.items():
        with (
            hosts_at(*(f"10.0.0.{number}" for number in range(1, 5))) as hosts,
            Trio(home / name, hosts) as trio,
            Clients(trio, java) as clients,
        ):
            clients.await_progress()
            time.sleep(WARM_UP_SECONDS)
            leader, began = trio.leader(), time.monotonic()
            with fault(trio, leader):
                clients.await_progress()
                time.sleep(WARM_UP_SECONDS)
                clients.await_progress()
                for kind in KINDS:
                    gaps = (end - start for start, end in pairwise(clients.steps[kind][:]) if end > began)
                    samples[kind][name].append(max(gaps))


def rates(home: Path, samples: Samples) -> None:
    changes = "mkdirs create rename delete"
    rounds = [Round(changes, "--files 30000"), Round("small-files stat stat", "--files 1000 --seconds 2")]
    for count in 1, 3:
        with Howdah(home / str(count), regionservers=0, flags=["--namenodes", str(count)]) as cluster:
            for work, figure in drive(cluster, GENERATOR, rounds).items():
                samples[work][f"{count} NameNode{'s' * (count > 1)}"].append(figure.rate)


def show(samples: Samples, form: str) -> None:
    columns = list(next(iter(samples.values())))
    print("| Work |", " | ".join(columns), "|\n| --- |" + " ---: |" * len(columns))
    for work, row in samples.items():
        cells = (f"{statistics.median(it):{form}} ({min(it):{form}} to {max(it):{form}})" for it in row.values())
        print(f"| {work} |", " | ".join(cells), "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    for measure, form in (pauses, ".2f"), (rates, ",.0f"):
        samples: Samples = defaultdict(lambda: defaultdict(list))
        for _ in range(runs):
            with tempfile.TemporaryDirectory(prefix="howdah-bench-") as home:
                measure(Path(home), samples)
        show(samples, form)


if __name__ == "__main__":
    main()

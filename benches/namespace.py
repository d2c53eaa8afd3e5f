"""Shows a NameNode with many files: its memory, what an image adds, and how long a large tree holds up other calls."""

import argparse
import math
import time
from pathlib import Path

from costs import Meter, sample
from namenodes import filled, fleet, namenode, run_howdah
from report import number, table
from systems import APACHE, FLUSH

FILES_A_DATANODE = 250_000
IDLE_SECONDS = 3


def sweeps(data: Path | None, files: int, millis: int) -> str:
    rows = []
    for system, name in ((APACHE, "Apache"), (FLUSH, "Howdah")):
        with filled(system, data, files) as home, namenode(system, home) as cluster:
            runs = fleet(cluster, 3, files, f"sweep --millis {millis}")
        rows.append([name, *(number(runs[work]["most_micros"] / 1000) for work in ("calm", "summary", "delete"))])
    return table([f"Longest call, ms, with {files:,} files", "In calm", "During a summary", "During a delete"], rows)


def memory(data: Path | None, files: int) -> str:
    with filled(FLUSH, data, files) as home:
        launched = time.time()
        with namenode(FLUSH, home) as cluster:
            ready = fleet(cluster, max(3, files // FILES_A_DATANODE), files, "report")["restart"]["ended_millis"]
            time.sleep(IDLE_SECONDS)
            pids = [cluster.processes["namenode"].pid]
            held = sample(pids)
            with Meter(pids) as meter:
                run_howdah("admin", "--fs", cluster.hdfs, "checkpoint")
            saved = time.time()
    _, peak = meter.spent(held.when, saved)
    figures = {
        "Restart, s": ready / 1000 - launched,
        "Memory, bytes a file": held.resident_bytes / files,
        "Making an image, s": saved - held.when,
        "Memory that it adds, %": 100 * (peak / held.resident_bytes - 1),
    }
    return table([f"{files:,} files", "Howdah"], [[what, number(figure)] for what, figure in figures.items()])


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run namespace", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size and time (default: 1)")
    parser.add_argument("--data", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    options = parser.parse_args()

    def scaled(size: int) -> int:
        return max(1, math.ceil(size * options.scale))

    print(sweeps(options.data, scaled(1_000_000), scaled(4000)), flush=True)
    print(memory(options.data, scaled(50_000_000)), end="")


if __name__ == "__main__":
    main()

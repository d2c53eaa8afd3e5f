"""Times snapshots of a large directory and a large table, and shows what a backup moves after a small change."""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness.cluster import Cluster, howdah_binary
from report import number, table
from systems import FSYNC, settle, started

REPEATS = 5
BACKED_UP_FILE_BYTES = 1 << 20


def howdah(cluster: Cluster, words: str, stdin: bytes = b"") -> str:
    addresses = {"HOWDAH_HDFS": cluster.hdfs} | ({"HOWDAH_HBASE": cluster.hbase} if cluster.regionservers else {})
    return subprocess.check_output([howdah_binary(), *words.split()], input=stdin, env=addresses).decode()


def millis(cluster: Cluster, words: str) -> float:
    began = time.perf_counter()
    howdah(cluster, words)
    return 1000 * (time.perf_counter() - began)


def spread(figures: list[float]) -> str:
    return f"{number(statistics.median(figures))} ({number(min(figures))} to {number(max(figures))})"


def of_a_directory(data: Path | None, files: int) -> list[list[str]]:
    with started(FSYNC, data) as cluster:
        howdah(cluster, f"bench create --files {files} --keep")
        howdah(cluster, "fs allowSnapshot /benchmarks")
        figures = [millis(cluster, f"fs createSnapshot /benchmarks s{count}") for count in range(REPEATS)]
    return [[f"A snapshot of {files:,} files, ms", spread(figures)]]


def of_a_table(data: Path | None, rows: int) -> list[list[str]]:
    fresh, flushed = [], []
    for _ in range(REPEATS):
        with started(FSYNC, data, regionservers=1) as cluster:
            howdah(cluster, f"bench load --rows {rows} --keep")
            name = howdah(cluster, "table list").strip()
            fresh.append(millis(cluster, f"table snapshot create {name} fresh"))
            flushed.append(millis(cluster, f"table snapshot create {name} flushed"))
    return [
        [f"A snapshot of {rows:,} rows, straight after their load, ms", spread(fresh)],
        ["The same with nothing to flush, ms", spread(flushed)],
    ]


def backups(data: Path | None, files: int) -> list[list[str]]:
    generator = random.Random(1)
    with started(FSYNC, data) as cluster, tempfile.TemporaryDirectory(prefix="bench-", dir=data) as home:
        Path(home, "files").mkdir()
        for name in range(files):
            Path(home, f"files/{name}").write_bytes(generator.randbytes(BACKED_UP_FILE_BYTES))
        howdah(cluster, f"fs put {home}/files /")
        first = millis(cluster, f"backup {home}/backups --no-tables")
        for name in generator.sample(range(files), max(1, files // 100)):
            howdah(cluster, f"fs put -f - /files/{name}", generator.randbytes(BACKED_UP_FILE_BYTES))
        later = json.loads(howdah(cluster, f"backup {home}/backups --no-tables --json"))
    return [
        [f"A first backup of {files:,} files of 1 MiB, MiB a second", number(1000 * files / first)],
        [
            "A backup after 1% of them were rewritten, % of the bytes",
            number(100 * later["moved_bytes"] / later["bytes"]),
        ],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run snapshots", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size (default: 1)")
    parser.add_argument("--data", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    options = parser.parse_args()
    settle()
    works = ((of_a_directory, 1_000_000), (of_a_table, 1_000_000), (backups, 1000))
    rows = [row for work, size in works for row in work(options.data, max(1, round(size * options.scale)))]
    print(table(["", "Howdah, `fsync`"], rows), end="")


if __name__ == "__main__":
    main()

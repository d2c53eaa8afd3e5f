"""Times the import of an Apache NameNode's image, beside the start of Apache's NameNode on it."""

import argparse
import os
import subprocess
import time
from pathlib import Path

from harness.cluster import howdah_binary
from namenodes import NAME_DIR, filled, namenode
from report import number, table
from systems import APACHE, settle


def timed(*words: object) -> list[str]:
    """The seconds and the peak memory of a command of Howdah's."""
    began = time.perf_counter()
    process = subprocess.Popen([howdah_binary(), *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"howdah {words} has failed")
    return [number(time.perf_counter() - began), number(usage.ru_maxrss / 1024)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run migration", description=__doc__)
    parser.add_argument("--files", type=int, default=5_000_000)
    parser.add_argument("--data", type=Path, help="a folder on the disk to measure (default: the temporary folder)")
    options = parser.parse_args()
    with filled(APACHE, options.data, options.files) as home:
        imported = timed("migrate", "import", "--name-dir", home / NAME_DIR, "--data", home / "imported")
        exported = timed("migrate", "export", "--data", home / "imported", "--name-dir", home / "exported")
        settle()
        began = time.perf_counter()
        with namenode(APACHE, home) as apache:
            apache.wait_for("namenode", lambda: "NameNode RPC up" in apache.log("namenode"), timeout=3600)
            started = [number(time.perf_counter() - began), ""]
    rows = [["`migrate import`", *imported], ["`migrate export`", *exported], ["Apache's NameNode starts", *started]]
    print(table([f"{options.files:,} files", "Seconds", "Peak memory, MiB"], rows), end="")


if __name__ == "__main__":
    main()

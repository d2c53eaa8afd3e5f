#!/usr/bin/env python3
"""Lists the functions that `howdah up` runs up to its first file and row, for build.rs to put side by side.

Run it before a release, or when the idle memory has grown. It needs Cargo, nm and Valgrind.
"""

import json
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
BINARY = PROJECT / "target/release/howdah"
FIRST_WRITES = "small-files load --clients 1 --files 1 --rows 1 --regions 1"
START_SECONDS = 120
# Long enough for the heartbeats and the other timers.
IDLE_SECONDS = 15
# The rest of a longer name tells few functions apart.
MOST_CHARACTERS = 100
# Valgrind's processor lacks the newest instructions, and so takes other ways through these.
UNTRACED = {"_ZN8crc_fast5crc326fusion"}


def trace(scratch: Path) -> str:
    profile, ready_file = scratch / "profile", scratch / "ready.json"
    valgrind = ["valgrind", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={profile}"]
    up = [str(BINARY), "up", "--free-ports", f"--data={scratch}/data", f"--ready-file={ready_file}"]
    with subprocess.Popen(valgrind + up) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not ready_file.exists() and server.poll() is None and time.monotonic() < deadline:
                time.sleep(0.1)
            endpoints = json.loads(ready_file.read_text())
            addresses = ["--fs", endpoints["hdfs"], "--hbase", endpoints["hbase"]]
            subprocess.run([BINARY, "bench", *addresses, *FIRST_WRITES.split()], check=True)
            time.sleep(IDLE_SECONDS)
        finally:
            server.terminate()
    return profile.read_text()


def symbols_by_use(functions: set[str]) -> tuple[set[str], set[str]]:
    """Those that ran, and the others. Functions with the same code are merged, and the linker goes by any one name."""
    at_address = defaultdict(set)
    for line in subprocess.check_output(["nm", "--defined-only", BINARY], text=True).splitlines():
        address, _, name = line.split()
        at_address[address].add(name)
    used = {name for names in at_address.values() if not names.isdisjoint(functions) for name in names}
    return used, {name for names in at_address.values() for name in names} - used


def without_hashes(symbol: str) -> str:
    """Hashes change with the compiler and the dependencies. All instances of a generic function are then alike."""
    symbol = re.sub(r"(?<=17h)[0-9a-f]{16}E.*", "", symbol)
    return re.sub(r"(?<=Cs)[0-9A-Za-z]+_", "*_", symbol)[:MOST_CHARACTERS]


def lines(used: set[str], unused: set[str]) -> list[str]:
    """Each is the beginning of a symbol. If only some of its instances ran, the ends of their hashes follow."""
    hashes: dict[str, set[str]] = {name: set() for name in UNTRACED}
    shared = set(map(without_hashes, unused))
    for symbol in used:
        name = without_hashes(symbol)
        hashes.setdefault(name, set()).update(re.findall(r"17h[0-9a-f]{12}([0-9a-f]{4})E", symbol) * (name in shared))
    return sorted(" ".join([name, *sorted(ends)]) for name, ends in hashes.items())


def main() -> None:
    subprocess.run(["cargo", "build", "--release", "-p", "howdah"], cwd=PROJECT, check=True)
    with tempfile.TemporaryDirectory() as scratch:
        functions = re.findall(r"^c?fn=\(\d+\) ([\w$.]+)(?:'\d+)?$", trace(Path(scratch)), re.MULTILINE)
    listed = lines(*symbols_by_use(set(functions)))
    (PROJECT / "packaging/startup-symbols.txt").write_text("".join(f"{line}\n" for line in listed))


if __name__ == "__main__":
    main()

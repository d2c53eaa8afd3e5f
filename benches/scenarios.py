"""What one run does on one system. Each scenario starts a cluster of its own."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import costs
import plain_copy
from bare import bare
from clients import GENERATOR, STOCK, Round, drive
from harness.cluster import Cluster
from namenodes import filled, fleet, live_heap_bytes, namenode
from systems import APACHE, DEFAULTS, FLUSH, SMALL_CACHE, started

RAM_DISK = Path("/dev/shm")
ON_DISK, BEYOND_MEMORY = " from store files", " beyond memory"
IDLE_SECONDS = 3
# Java waits 400 ms before it asks again whether a file can close. Howdah's own client waits 2 ms.
RETRY_AT_ONCE = (
    "-D dfs.client.block.write.locateFollowingBlock.initial.delay.ms=2"
    " -D dfs.client.block.write.locateFollowingBlock.retries=15"
)

# By client, work and quantity.
Figures = dict[str, dict[str, dict[str, float]]]


def floor_of(client: str) -> str:
    """Stands for the client in the figures of a bare server or a plain copy."""
    return f"floor of {client}"


@dataclass
class Setup:
    system: str
    data: Path | None
    scale: float
    clients: list[str]

    def times(self, number: int, multiple: int = 1) -> int:
        return math.ceil(number * self.scale / multiple) * multiple

    def seconds(self, seconds: float) -> str:
        return f"--seconds {max(0.1, seconds * self.scale)}"

    def files(self, files: int) -> str:
        return f"--files {self.times(files, 100)}"

    def drive(self, cluster: Cluster, rounds: Callable[[str], list[Round]]) -> Figures:
        runs = {client: drive(cluster, client, rounds(client)) for client in self.clients}
        return {client: {work: asdict(figure) for work, figure in run.items()} for client, run in runs.items()}

    def floors(self, regionservers: int, rounds: list[Round]) -> Figures:
        if self.system != FLUSH:
            return {}
        with bare(self.data, regionservers) as cluster:
            return {floor_of(client): works for client, works in self.drive(cluster, lambda _: rounds).items()}

    def with_stock_client(self) -> "Setup":
        return replace(self, clients=[client for client in self.clients if client == STOCK])


def start(setup: Setup) -> Figures:
    launched = time.time()
    with started(setup.system, setup.data, regionservers=1) as cluster:
        first = Round("small-files load", f"--fs {cluster.hdfs} --clients 1 --files 1 --rows 1 --regions 1")
        written = drive(cluster, GENERATOR, [first])["load"].ended
        time.sleep(IDLE_SECONDS)
        idle = costs.sample(process.pid for process in cluster.processes.values()).resident_bytes
    return {GENERATOR: {"start": {"first_write_ms": 1000 * (written - launched), "idle_mib": idle / 2**20}}}


def restart(setup: Setup) -> Figures:
    files = setup.times(1_000_000)
    with filled(setup.system, setup.data, files) as home:
        launched = time.time()
        with namenode(setup.system, home) as cluster:
            ready = fleet(cluster, 3, files, "report")["restart"]["ended_millis"]
    return {GENERATOR: {"restart": {"restart_ms": ready - 1000 * launched}}}


def namespace(setup: Setup) -> Figures:
    files = setup.times(5_000_000)
    with filled(setup.system, setup.data, files) as home, namenode(setup.system, home) as cluster:
        fleet(cluster, 15, files, "report")
        time.sleep(IDLE_SECONDS)
        pid = cluster.processes["namenode"].pid
        held = live_heap_bytes(pid) if setup.system == APACHE else costs.sample([pid]).resident_bytes
    return {GENERATOR: {"namespace": {"bytes_a_file": held / files}}}


def names(setup: Setup) -> Figures:
    # Apache's rates still climb in the second run of a lookup.
    changes, lookups = "mkdirs create rename delete", f"small-files {'stat ' * 4}{'locate ' * 3}{'list ' * 3}"
    rounds = [
        Round(changes, setup.files(20_000), label=None),
        Round(changes, setup.files(30_000)),
        Round(lookups, f"{setup.files(1000)} {setup.seconds(2)} {RETRY_AT_ONCE}"),
    ]
    with started(setup.system, setup.data) as cluster:
        figures = setup.drive(cluster, lambda _: rounds)
    return figures | setup.floors(0, rounds[-1:])


def blocks(setup: Setup, replicas: int, in_ram: bool) -> Figures:
    parent, mebibytes = RAM_DISK if in_ram else setup.data, setup.times(1024 if replicas == 1 else 512)
    label = f" x{replicas}{' in RAM' * in_ram}"

    def rounds(client: str) -> list[Round]:
        streams = f"--files 100 --mebibytes {mebibytes} {setup.seconds(2)}"
        small = [Round("small-files", f"{setup.files(2000)} {RETRY_AT_ONCE}", it) for it in (None, label)]
        as_it_comes = [Round("small-files", setup.files(400), f"{label} as it comes")] * (client == STOCK)
        return [*([] if in_ram else small + as_it_comes), *(Round("write read", streams, it) for it in (None, label))]

    with started(setup.system, parent, datanodes=replicas) as cluster:
        figures = setup.drive(cluster, rounds)
    if setup.system == FLUSH:
        # A virtual machine hands free pages back to its host within seconds, and then their first touch is dear.
        # The servers have had such pages, so the copy is not to get those that they have just freed.
        time.sleep(2 * IDLE_SECONDS)
        plain = plain_copy.rates(parent, mebibytes, replicas)
        for client in setup.clients:
            figures[floor_of(client)] = {work + label: {"rate": rate} for work, rate in plain.items()}
    return figures


def tables(setup: Setup) -> Figures:
    mixes, scans = "ycsb-c ycsb-b ycsb-a ycsb-f", "first-scan scan filtered-scan"
    rounds = [
        Round(f"load filtered-scan {mixes}", f"--rows {setup.times(50_000)} {setup.seconds(3)}", label=None),
        Round(f"load {scans} ycsb-c ycsb-c {mixes}", f"--rows {setup.times(1_000_000)} {setup.seconds(4)}"),
    ]
    with started(setup.system, setup.data, regionservers=1) as cluster:
        return setup.drive(cluster, lambda _: rounds)


def store_files(setup: Setup) -> Figures:
    setup, seconds = setup.with_stock_client(), setup.seconds(4)
    reads = f"first-scan scan scan {'ycsb-c ' * 3}"
    rounds = [
        Round(f"load compact {reads}", f"--rows {setup.times(50_000)} {setup.seconds(2)}", label=None),
        Round(f"load compact {reads}", f"--rows {setup.times(500_000)} {seconds}", ON_DISK),
    ]
    with started(setup.system, setup.data, regionservers=1, tuning=DEFAULTS) as cluster:
        figures = setup.drive(cluster, lambda _: rounds)
    # The answers are as long whatever the table's size, and a small one is soon known by heart.
    return figures | setup.floors(1, [Round(f"load {reads}", f"--rows {setup.times(50_000)} {seconds}", ON_DISK)])


def beyond_memory(setup: Setup) -> Figures:
    """The table's store files are ten times Howdah's budget."""
    flags = f"--rows {setup.times(1_000_000)} {setup.seconds(4)}"
    rounds = [Round(f"load compact scan {'ycsb-c ' * 3} ycsb-b ycsb-b", flags, BEYOND_MEMORY)]
    with started(setup.system, setup.data, regionservers=1, tuning=SMALL_CACHE) as cluster:
        return setup.with_stock_client().drive(cluster, lambda _: rounds)


SCENARIOS: dict[str, Callable[[Setup], Figures]] = {
    "start": start,
    "restart": restart,
    "namespace": namespace,
    "names": names,
    "disk-1": partial(blocks, replicas=1, in_ram=False),
    "disk-3": partial(blocks, replicas=3, in_ram=False),
    "ram-1": partial(blocks, replicas=1, in_ram=True),
    "ram-3": partial(blocks, replicas=3, in_ram=True),
    "tables": tables,
    "store-files": store_files,
    "beyond-memory": beyond_memory,
}
# The setting of durability has no bearing on these.
SAME_WITH_FSYNC = ("restart", "namespace", "names", "ram-1", "ram-3", "store-files", "beyond-memory")

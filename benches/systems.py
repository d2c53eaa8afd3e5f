"""The systems under test, with the same durability and the same memory for tables."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import jvm
from harness.apache import Apache
from harness.cluster import Cluster, Howdah

APACHE, FLUSH, FSYNC = "Apache", "flush", "fsync"
SYSTEMS = (APACHE, FLUSH, FSYNC)

APACHE_SETTINGS = {
    # One for each of the 32 callers.
    "dfs.namenode.handler.count": 32,
    "hbase.regionserver.handler.count": 32,
    # Or else each file that HBase closes costs 400 ms.
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 5,
    "dfs.client.block.write.locateFollowingBlock.retries": 15,
}


def howdah_settings(durability: str) -> dict[str, str]:
    return {"howdah.durability": durability, "howdah.memory.budget": "4g"}


@contextmanager
def started(system: str, parent: Path | None, datanodes: int = 1, regionservers: int = 0) -> Iterator[Cluster]:
    """A new cluster, with its data in a temporary folder under `parent`."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as home:
        if system == APACHE:
            cluster: Cluster = Apache(Path(home), datanodes, regionservers, APACHE_SETTINGS)
        else:
            cluster = Howdah(Path(home), datanodes, regionservers, howdah_settings(system))
        with cluster:
            yield cluster


def settle() -> None:
    """So that no run pays for a download, or for writing back what the one before it left in the page cache."""
    jvm.jars()
    os.sync()

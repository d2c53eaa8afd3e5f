"""The systems under test, with the same durability and the same memory for tables."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import jvm
from harness.apache import Apache
from harness.cluster import Cluster, Howdah, Settings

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


@dataclass
class Tuning:
    apache: Settings
    howdah: Settings


# Each of Apache's roles has a heap of 4 GiB, of which a RegionServer gives 40% to its block cache.
TUNED = Tuning(APACHE_SETTINGS, {"howdah.memory.budget": "4g"})
DEFAULTS = Tuning({}, {})
# Both have a block cache of 51 MiB. Apache keeps its heap, and so larger memstores.
SMALL_CACHE = Tuning({**APACHE_SETTINGS, "hfile.block.cache.size": 0.0125}, {"howdah.memory.budget": "128m"})


def howdah_settings(durability: str, tuning: Tuning = TUNED) -> Settings:
    return {"howdah.durability": durability, **tuning.howdah}


@contextmanager
def started(
    system: str, parent: Path | None, datanodes: int = 1, regionservers: int = 0, tuning: Tuning = TUNED
) -> Iterator[Cluster]:
    """A new cluster, with its data in a temporary folder under `parent`."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as home:
        if system == APACHE:
            cluster: Cluster = Apache(Path(home), datanodes, regionservers, tuning.apache)
        else:
            cluster = Howdah(Path(home), datanodes, regionservers, howdah_settings(system, tuning))
        with cluster:
            yield cluster


def settle() -> None:
    """So that no run pays for a download, or for writing back what the one before it left in the page cache."""
    jvm.jars()
    os.sync()

"""The floor for lookups, Gets and scans: a server that only replays Howdah's answers, through `bare`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.apache import HOST, free_port
from harness.cluster import Cluster, Howdah, howdah_binary
from systems import FLUSH, howdah_settings


class Bare(Cluster):
    """Its only process is the one that replays, so that is what is measured."""

    def __init__(self, behind: Cluster, protocol: str, listen: str, upstream: str):
        super().__init__(behind.home, behind.datanodes, behind.regionservers)
        self.endpoints = behind.endpoints | ({"hdfs": f"hdfs://{listen}"} if protocol == "hdfs" else {})
        self.command = [str(howdah_binary().with_name("bare")), protocol, listen, upstream]

    def start(self) -> None:
        self.spawn("bare", self.command)
        self.wait_for("bare", lambda: "listening" in self.log("bare"), timeout=10)


@contextmanager
def bare(parent: Path | None, regionservers: int) -> Iterator[Cluster]:
    """In place of the RegionServer if there is one, and else of the NameNode."""
    outer, inner = free_port(), free_port()
    settings, flags = dict(howdah_settings(FLUSH)), []
    if regionservers:
        settings["hbase.regionserver.port"] = inner
        flags = ["--advertise", HOST, "--advertise-port", f"{inner}={outer}"]
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=parent) as home,
        Howdah(Path(home), 1, regionservers, settings, flags) as howdah,
    ):
        behind = ("hbase", f"{HOST}:{inner}") if regionservers else ("hdfs", howdah.hdfs.removeprefix("hdfs://"))
        with Bare(howdah, behind[0], f"{HOST}:{outer}", behind[1]) as cluster:
            yield cluster

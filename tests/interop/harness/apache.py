"""Apache HDFS and HBase from Maven's jars, one JVM a role.

`tests/interop/python -m harness.apache` runs them until interrupted, to try a call by hand.
"""

import argparse
import json
import signal
import socket
import subprocess
import tempfile
import xml.etree.ElementTree as xml
from pathlib import Path

from harness import jvm
from harness.cluster import Cluster, Settings

HOST = "127.0.0.1"
ANY_PORT = f"{HOST}:0"
NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
MASTER = "org.apache.hadoop.hbase.master.HMaster"
REGIONSERVER = "org.apache.hadoop.hbase.regionserver.HRegionServer"
ZOOKEEPER = "org.apache.zookeeper.server.ZooKeeperServerMain"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def write_site(path: Path, settings: Settings) -> None:
    site = xml.Element("configuration")
    for name, value in settings.items():
        entry = xml.SubElement(site, "property")
        xml.SubElement(entry, "name").text = name
        xml.SubElement(entry, "value").text = str(value)
    xml.ElementTree(site).write(path)


class Apache(Cluster):
    """A newly formatted cluster. Without RegionServers it is HDFS alone."""

    pom = jvm.POM

    def start(self) -> None:
        """Launches every role at once, as start-up scripts do, and waits until each has logged that it serves."""
        self.endpoints = {"hdfs": f"hdfs://{HOST}:{free_port()}"}
        ready_lines = self.launch_hdfs() | (self.launch_hbase() if self.regionservers else {})
        for role, line in ready_lines.items():
            self.wait_for_line(role, line)

    def wait_for_line(self, role: str, line: str) -> None:
        self.wait_for(role, lambda: line in self.log(role), timeout=600)

    def launch(self, role: str, settings: Settings, *main: object) -> subprocess.Popen[bytes]:
        folder = self.home / role
        folder.mkdir(exist_ok=True)
        common = {
            "fs.defaultFS": self.endpoints.get("hdfs"),
            "hadoop.tmp.dir": folder,
            "hbase.tmp.dir": folder,
            "dfs.replication": min(3, self.datanodes),
            "dfs.namenode.safemode.extension": 0,
            "ipc.client.connect.retry.interval": 100,
            "ipc.client.connect.max.retries": 600,
        }
        # Each part's defaults override the site files read before them, so every file has every setting.
        for site in ("core", "hdfs", "hbase"):
            write_site(folder / f"{site}-site.xml", {**common, **settings, **self.settings})
        return self.spawn(role, jvm.command(folder, "-Xmx4g", *main, log_level="INFO", pom=self.pom))

    def launch_hdfs(self) -> dict[str, str]:
        namenode = {"dfs.namenode.http-address": ANY_PORT}
        self.launch("namenode", namenode, NAMENODE, "-format", "-nonInteractive").wait()
        self.launch("namenode", namenode, NAMENODE)
        ready_lines = {"namenode": "Leaving safe mode"}
        addresses = {f"dfs.datanode.{kind}address": ANY_PORT for kind in ("", "ipc.", "http.")}
        for n in range(self.datanodes):
            self.launch(f"datanode{n}", addresses | {"dfs.datanode.hostname": "localhost"}, DATANODE)
            ready_lines[f"datanode{n}"] = "Successfully sent block report"
        return ready_lines

    def launch_hbase(self) -> dict[str, str]:
        zookeeper, master = free_port(), free_port()
        self.endpoints |= {"zookeeper": f"{HOST}:{zookeeper}", "hbase": f"{HOST}:{master}"}
        config = self.home / "zoo.cfg"
        config.write_text(
            f"dataDir={self.home}/zookeeper\nclientPort={zookeeper}\nclientPortAddress={HOST}\n"
            "admin.enableServer=false\n"
        )
        self.launch("zookeeper", {}, ZOOKEEPER, config)
        hbase: dict[str, object] = {
            "hbase.rootdir": f"{self.hdfs}/hbase",
            "hbase.cluster.distributed": "true",
            "hbase.zookeeper.quorum": self.zookeeper,
            "hbase.master.port": master,
            "hbase.regionserver.port": 0,
            "hbase.master.hostname": "localhost",
            "hbase.unsafe.regionserver.hostname": "localhost",
            "hbase.master.wait.on.regionservers.maxtostart": self.regionservers,
        }
        for role in ("master", "regionserver"):
            hbase |= {f"hbase.{role}.ipc.address": HOST, f"hbase.{role}.info.port": -1}
        ready_lines = {"zookeeper": "binding to port"}
        for n in range(self.regionservers):
            self.launch(f"regionserver{n}", hbase, REGIONSERVER, "start")
            ready_lines[f"regionserver{n}"] = "Serving as"
        self.launch("master", hbase, MASTER, "start")
        return ready_lines | {"master": "Master has completed initialization"}


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs Apache HDFS and HBase on free loopback ports.")
    parser.add_argument("--datanodes", type=int, default=1)
    parser.add_argument("--regionservers", type=int, default=1, help="0 leaves HBase and ZooKeeper out")
    parser.add_argument("-D", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    settings = dict(pair.split("=", 1) for pair in options.D)
    with (
        tempfile.TemporaryDirectory(prefix="apache-") as home,
        Apache(Path(home), options.datanodes, options.regionservers, settings) as cluster,
    ):
        print(json.dumps(cluster.endpoints), f"logs: {home}", sep="\n", flush=True)
        stops = {signal.SIGINT, signal.SIGTERM}
        signal.pthread_sigmask(signal.SIG_BLOCK, stops)
        signal.sigwait(stops)


if __name__ == "__main__":
    main()

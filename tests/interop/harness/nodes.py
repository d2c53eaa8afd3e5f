"""A cluster that a test puts together one process at a time, from Howdah's roles and Apache's."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from harness.apache import DATANODE, HOST, NAMENODE, Apache, free_port
from harness.cluster import Settings, howdah_command

Maker = Literal["howdah", "apache"]
Role = Literal["namenode", "secondary", "datanode", "master", "regionserver", "gateway"]

# The settings that fix a role's ports, by their keys in `endpoints`.
PORT_SETTINGS = {
    "hdfs": "dfs.namenode.rpc-address",
    "datanode": "dfs.datanode.address",
    "datanode_ipc": "dfs.datanode.ipc.address",
    "hbase": "hbase.master.port",
    "regionserver": "hbase.regionserver.port",
    "zookeeper": "hbase.zookeeper.property.clientPort",
    "thrift": "hbase.regionserver.thrift.port",
    "rest": "hbase.rest.port",
}
HTTP_SETTINGS = {
    "namenode": "dfs.namenode.http-address",
    "secondary": "dfs.namenode.secondary.http-address",
    "datanode": "dfs.datanode.http.address",
    "master": "hbase.master.info.port",
    "regionserver": "hbase.regionserver.info.port",
    "gateway": "httpfs.http.port",
}


class Node(ABC):
    """One role in a process of its own. It keeps its directory and its ports across restarts."""

    def __init__(self, nodes: "Nodes", role: Role, settings: Settings, namenodes: Sequence["Node"], data: Path | None):
        self.nodes = nodes
        self.role = role
        self.name = f"{role}{sum(node.role == role for node in nodes.members)}"
        self.settings = dict(settings)
        self.namenodes = [namenode.address for namenode in namenodes]
        self.data = data or nodes.home / f"{self.name}-data"
        self.endpoints: dict[str, str] = {}
        self.log_start = 0
        self.flags: list[str] = []

    @abstractmethod
    def spawn(self) -> None: ...

    @abstractmethod
    def wait(self) -> None:
        """Until it is ready. If it ends instead, the RuntimeError holds the end of its log."""

    @property
    def hdfs(self) -> str:
        return self.endpoints["hdfs"]

    @property
    def address(self) -> str:
        """A NameNode's RPC port or a DataNode's transfer port, as `IP:PORT`."""
        return self.hdfs.removeprefix("hdfs://") if self.role == "namenode" else self.endpoints["datanode"]

    def start(self, wait: bool = True) -> None:
        self.log_start = len(self.nodes.log(self.name)) if self.nodes.log_path(self.name).exists() else 0
        self.spawn()
        if wait:
            self.wait()

    def kill(self) -> None:
        self.nodes.kill(self.name)

    def signal(self, number: int) -> None:
        self.nodes.processes[self.name].send_signal(number)

    def stop(self) -> int:
        """SIGTERM, and the exit status."""
        process = self.nodes.processes.pop(self.name)
        process.terminate()
        return process.wait(60)

    def log(self) -> str:
        """Since the last start."""
        return self.nodes.log(self.name)[self.log_start :]

    def ports(self) -> dict[str, object]:
        settings = PORT_SETTINGS | {"http": HTTP_SETTINGS[self.role]}
        return {settings[key]: url.rpartition("/")[2] for key, url in self.endpoints.items()}


class HowdahNode(Node):
    @property
    def ready_file(self) -> Path:
        return self.nodes.home / f"{self.name}.json"

    def spawn(self) -> None:
        flags = [] if self.endpoints else ["--free-ports"]
        if self.role in ("master", "regionserver"):
            flags += ["--root", f"hdfs://{self.namenodes[0]}/hbase"]
        else:
            flags += [word for namenode in self.namenodes for word in ("--namenode", namenode)]
        if self.role in ("regionserver", "gateway") and "hbase" in self.nodes.endpoints:
            flags += ["--master", self.nodes.hbase]
        flags += self.flags
        settings = {**self.nodes.settings, **self.settings, **self.ports()}
        self.ready_file.unlink(missing_ok=True)
        self.nodes.spawn(self.name, howdah_command(self.role, self.data, self.ready_file, flags, settings))

    def wait(self) -> None:
        self.nodes.wait_for(self.name, self.ready_file.exists, timeout=120)
        self.endpoints = json.loads(self.ready_file.read_text())


class ApacheNode(Node):
    """It is formatted with the setting `howdah.cluster.id`, if there is one."""

    def spawn(self) -> None:
        if not self.endpoints:
            keys = ("hdfs", "http") if self.role == "namenode" else ("datanode", "datanode_ipc", "http")
            schemes = {"hdfs": "hdfs://", "http": "http://"}
            self.endpoints = {key: f"{schemes.get(key, '')}{HOST}:{free_port()}" for key in keys}
        if self.role == "namenode":
            self.spawn_namenode()
        else:
            self.spawn_datanode()

    def spawn_namenode(self) -> None:
        own = {"fs.defaultFS": self.hdfs, "dfs.namenode.name.dir": self.data.as_uri()}
        settings = self.ports() | own | self.settings
        if not self.data.exists():
            cluster_id = (self.nodes.settings | self.settings).get("howdah.cluster.id")
            named = ["-clusterid", cluster_id] if cluster_id else []
            self.nodes.launch(self.name, settings, NAMENODE, "-format", *named, "-nonInteractive").wait()
        self.nodes.launch(self.name, settings, NAMENODE)

    def spawn_datanode(self) -> None:
        settings = self.ports() | {
            "dfs.datanode.data.dir": self.data,
            "dfs.datanode.hostname": "localhost",
            "dfs.nameservices": ",".join(f"ns{n}" for n in range(len(self.namenodes))),
        }
        settings |= {f"dfs.namenode.rpc-address.ns{n}": address for n, address in enumerate(self.namenodes)}
        self.nodes.launch(self.name, settings | self.settings, DATANODE)

    def wait(self) -> None:
        line = "Starting CacheReplicationMonitor" if self.role == "namenode" else "Successfully sent block report"
        self.nodes.wait_for(self.name, lambda: self.log().count(line) >= max(1, len(self.namenodes)), timeout=600)


class Nodes(Apache):
    """Begins with no process. Its `hdfs` is that of the first NameNode, and its settings go to every node."""

    def __init__(self, home: Path, settings: Settings | None = None):
        super().__init__(home, datanodes=3, settings=settings)
        self.members: list[Node] = []

    def start(self) -> None:
        pass

    def add(
        self,
        role: Role,
        maker: Maker = "howdah",
        *,
        settings: Settings | None = None,
        namenodes: Sequence[Node] = (),
        data: Path | None = None,
        wait: bool = True,
    ) -> Node:
        """Starts a role. Unless `namenodes` names others, it joins the first NameNode."""
        if role != "namenode" and not namenodes:
            namenodes = [next(node for node in self.members if node.role == "namenode")]
        node = (HowdahNode if maker == "howdah" else ApacheNode)(self, role, settings or {}, namenodes, data)
        self.members.append(node)
        node.start(wait or role in ("namenode", "master"))
        if role in ("namenode", "master", "gateway"):
            self.endpoints = node.endpoints | self.endpoints
        return node

    def all(self, role: Role) -> list[Node]:
        return [node for node in self.members if node.role == role]

    def add_hbase(self, regionservers: int = 1, maker: Maker = "apache") -> None:
        """HBase on the first NameNode. Apache's processes are `zookeeper`, `master`, `regionserver0` and so on."""
        if maker == "howdah":
            self.add("master")
            for _ in range(regionservers):
                self.add("regionserver")
            self.add("gateway")
            return
        self.regionservers = regionservers
        for name, line in self.launch_hbase().items():
            self.wait_for_line(name, line)

    def kill_regionserver(self, port: int) -> None:
        """Of either make."""
        ours = [node.name for node in self.all("regionserver") if node.endpoints["regionserver"].endswith(f":{port}")]
        theirs = (name for name in self.processes if f"Serving as localhost,{port}," in self.log(name))
        self.kill(ours[0] if ours else next(theirs))

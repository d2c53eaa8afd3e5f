"""A cluster that a test puts together one process at a time, from Howdah's roles and Apache's."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from harness.apache import DATANODE, HOST, NAMENODE, Apache, free_port
from harness.cluster import Settings, howdah_command

Maker = Literal["howdah", "apache"]
Role = Literal["namenode", "secondary", "datanode"]

# The settings that fix a role's ports, by their keys in `endpoints`.
PORT_SETTINGS = {
    "hdfs": "dfs.namenode.rpc-address",
    "datanode": "dfs.datanode.address",
    "datanode_ipc": "dfs.datanode.ipc.address",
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

    def log(self) -> str:
        """Since the last start."""
        return self.nodes.log(self.name)[self.log_start :]

    def ports(self) -> dict[str, object]:
        known = PORT_SETTINGS.keys() & self.endpoints.keys()
        return {PORT_SETTINGS[key]: self.endpoints[key].removeprefix("hdfs://") for key in known}


class HowdahNode(Node):
    @property
    def ready_file(self) -> Path:
        return self.nodes.home / f"{self.name}.json"

    def spawn(self) -> None:
        flags = [] if self.endpoints else ["--free-ports"]
        flags += [word for namenode in self.namenodes for word in ("--namenode", namenode)]
        settings = {**self.nodes.settings, **self.settings, **self.ports()}
        self.ready_file.unlink(missing_ok=True)
        self.nodes.spawn(self.name, howdah_command(self.role, self.data, self.ready_file, flags, settings))

    def wait(self) -> None:
        self.nodes.wait_for(self.name, self.ready_file.exists, timeout=120)
        self.endpoints = json.loads(self.ready_file.read_text())


class ApacheNode(Node):
    """Its `endpoints` also have `http`. It is formatted with the setting `howdah.cluster.id`, if there is one."""

    def spawn(self) -> None:
        if not self.endpoints:
            keys = ("hdfs", "http") if self.role == "namenode" else ("datanode", "datanode_ipc", "http")
            schemes = {"hdfs": "hdfs://", "http": "http://"}
            self.endpoints = {key: f"{schemes.get(key, '')}{HOST}:{free_port()}" for key in keys}
        http = self.endpoints["http"].removeprefix("http://")
        if self.role == "namenode":
            self.spawn_namenode(http)
        else:
            self.spawn_datanode(http)

    def spawn_namenode(self, http: str) -> None:
        own = {"fs.defaultFS": self.hdfs, "dfs.namenode.name.dir": self.data.as_uri()}
        settings = own | {"dfs.namenode.http-address": http} | self.settings
        if not self.data.exists():
            cluster_id = (self.nodes.settings | self.settings).get("howdah.cluster.id")
            named = ["-clusterid", cluster_id] if cluster_id else []
            self.nodes.launch(self.name, settings, NAMENODE, "-format", *named, "-nonInteractive").wait()
        self.nodes.launch(self.name, settings, NAMENODE)

    def spawn_datanode(self, http: str) -> None:
        settings = self.ports() | {
            "dfs.datanode.data.dir": self.data,
            "dfs.datanode.http.address": http,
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
        """Starts a role. Unless `namenodes` names others, a DataNode or a Secondary joins the first NameNode."""
        if role != "namenode" and not namenodes:
            namenodes = [next(node for node in self.members if node.role == "namenode")]
        node = (HowdahNode if maker == "howdah" else ApacheNode)(self, role, settings or {}, namenodes, data)
        self.members.append(node)
        node.start(wait or role == "namenode")
        if role == "namenode":
            self.endpoints.setdefault("hdfs", node.hdfs)
        return node

    def add_hbase(self, regionservers: int = 1) -> None:
        """Apache HBase on the first NameNode: the processes `zookeeper`, `master`, `regionserver0` and so on."""
        self.regionservers = regionservers
        for name, line in self.launch_hbase().items():
            self.wait_for_line(name, line)

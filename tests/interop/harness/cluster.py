"""A cluster on free loopback ports: what Howdah and Apache have in common, and Howdah itself."""

import json
import os
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from harness import PROJECT

Settings = Mapping[str, object]
AnyCluster = TypeVar("AnyCluster", bound="Cluster")


def howdah_binary() -> Path:
    return Path(os.environ.get("HOWDAH_BIN", PROJECT / "target/release/howdah"))


def howdah_command(verb: str, data: Path, ready_file: Path, flags: Sequence[str], settings: Settings) -> list[str]:
    definitions = [word for key, value in settings.items() for word in ("-D", f"{key}={value}")]
    return [str(howdah_binary()), verb, "--data", str(data), "--ready-file", str(ready_file), *flags, *definitions]


class Cluster(ABC):
    """Runs inside a `with` block. Its data and each process's log are kept under `home`."""

    def __init__(self, home: Path, datanodes: int = 1, regionservers: int = 1, settings: Settings | None = None):
        self.home = home
        self.datanodes = datanodes
        self.regionservers = regionservers
        self.settings = dict(settings or {})
        self.endpoints: dict[str, str] = {}
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    @abstractmethod
    def start(self) -> None:
        """Returns when the cluster is ready, with `endpoints` filled in as in Howdah's ready file."""

    def __enter__(self: AnyCluster) -> AnyCluster:
        self.home.mkdir(parents=True, exist_ok=True)
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def hdfs(self) -> str:
        return self.endpoints["hdfs"]

    @property
    def zookeeper(self) -> str:
        return self.endpoints["zookeeper"]

    @property
    def hbase(self) -> str:
        return self.endpoints["hbase"]

    @property
    def http(self) -> str:
        return self.endpoints["http"]

    def kill(self, *names: str) -> None:
        """`kill -9` of these processes, or of every one."""
        for name in names or list(reversed(self.processes)):
            process = self.processes.pop(name)
            process.kill()
            process.wait()

    def log_path(self, name: str) -> Path:
        return self.home / f"{name}.log"

    def log(self, name: str) -> str:
        return self.log_path(name).read_text(errors="replace")

    def spawn(self, name: str, command: list[str]) -> subprocess.Popen[bytes]:
        with self.log_path(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self.processes[name]

    def wait_for(self, name: str, ready: Callable[[], bool], timeout: float) -> None:
        """Looks ever less often, so that a start is timed to within 1% or a millisecond."""
        began = time.monotonic()
        while not ready():
            waited = time.monotonic() - began
            if self.processes[name].poll() is not None or waited > timeout:
                raise RuntimeError(f"{name} did not start:\n{self.log(name)[-3000:]}")
            time.sleep(max(0.001, waited / 100))


class Howdah(Cluster):
    """`howdah up`. After `kill`, `start` brings it back on the same data.

    With `storage`, the URL of another HDFS, the tables are in its /hbase, and `hdfs` is that URL.
    """

    def __init__(
        self,
        home: Path,
        datanodes: int = 1,
        regionservers: int = 1,
        settings: Settings | None = None,
        flags: Sequence[str] = (),
        storage: str | None = None,
    ):
        super().__init__(home, datanodes, regionservers, settings)
        self.flags = [*flags, "--root", f"{storage}/hbase"] if storage else list(flags)
        self.storage = storage

    @property
    def data(self) -> Path:
        return self.home / "data"

    def start(self) -> None:
        ready_file = self.home / "ready.json"
        ready_file.unlink(missing_ok=True)
        flags = ["--free-ports", "--datanodes", str(self.datanodes), "--regionservers", str(self.regionservers)]
        self.spawn("howdah", howdah_command("up", self.data, ready_file, flags + self.flags, self.settings))
        self.wait_for("howdah", ready_file.exists, timeout=120)
        self.endpoints = json.loads(ready_file.read_text()) | ({"hdfs": self.storage} if self.storage else {})

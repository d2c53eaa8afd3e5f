"""Runs a cluster under `howdah exec`."""

from __future__ import annotations

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress

# The command that the cluster lives for. It ends with its input, so no cluster outlives a program that is killed.
_KEEPER = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
_ENDPOINTS = ("HDFS", "HTTP", "ZOOKEEPER", "HBASE", "THRIFT", "REST")
_VARIABLES = ("HADOOP_CONF_DIR", "HBASE_CONF_DIR", *(f"HOWDAH_{key}" for key in _ENDPOINTS))
_OF_ANY_AUTH = ("HOWDAH_CREDENTIALS", "CURL_HOME")
_OF_AUTH = {
    "token": (*_OF_ANY_AUTH, "HADOOP_TOKEN_FILE_LOCATION", "HADOOP_USER_NAME"),
    "kerberos": (*_OF_ANY_AUTH, "HOWDAH_AUTH", "KRB5_CONFIG", "KRB5_KDC_PROFILE", "KRB5CCNAME", "JAVA_TOOL_OPTIONS"),
}


class ClusterError(RuntimeError):
    """The cluster did not start, or did not do what it was asked. The text names the cause."""


def _binary() -> str:
    """The one in this package's wheel, which is on the path only while its virtual environment is active."""
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("howdah") or []:
            if file.name == "howdah":
                return str(file.locate())
    if found := shutil.which("howdah"):
        return found
    raise ClusterError("the howdah binary is neither in this package nor on the path")


class Cluster:
    """Ready once it is made, on free loopback ports. Close it, or use it in a `with` block, and its data goes.

    `settings` have Hadoop's and HBase's names. `copy_of` is a data directory to begin with, which stays as it is.
    With `auth`, which is "token" or "kerberos", `env` holds the superuser's credentials.
    """

    def __init__(
        self,
        *,
        datanodes: int | None = None,
        regionservers: int | None = None,
        namenodes: int | None = None,
        masters: int | None = None,
        settings: Mapping[str, object] | None = None,
        copy_of: str | os.PathLike[str] | None = None,
        faults: bool = False,
        auth: str | None = None,
    ) -> None:
        counts = {"datanodes": datanodes, "regionservers": regionservers, "namenodes": namenodes, "masters": masters}
        given = counts | {"from": copy_of and os.fspath(copy_of), "auth": auth}
        flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
        flags += [f"-D{key}={value}" for key, value in (settings or {}).items()]
        flags += ["--faults"] if faults else []
        command = [_binary(), "exec", *flags, "--", sys.executable, "-I", "-S", "-c", _KEEPER]
        self._log = tempfile.NamedTemporaryFile(prefix="howdah-", suffix=".log")  # noqa: SIM115
        # In a session of its own, so that Ctrl-C leaves it running for the caller's clean-up.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, start_new_session=True
        )
        assert self._process.stdout
        told = self._process.stdout.readline()
        if not told:
            cause = self.log().strip()
            self.close()
            raise ClusterError(cause)
        names = (*_VARIABLES, *_OF_AUTH.get(auth or "", ()))
        #: What `howdah exec` sets, for the programs that you start.
        self.env: dict[str, str] = {name: value for name, value in json.loads(told).items() if name in names}

    @property
    def hdfs(self) -> str:
        """`hdfs://HOST:PORT`."""
        return self._endpoint("HDFS")

    @property
    def http(self) -> str:
        """The URL of WebHDFS and the console."""
        return self._endpoint("HTTP")

    @property
    def zookeeper(self) -> str:
        """`HOST:PORT`, for `hbase.zookeeper.quorum`."""
        return self._endpoint("ZOOKEEPER")

    @property
    def hbase(self) -> str:
        """`HOST:PORT` of the Master and the RPC registry."""
        return self._endpoint("HBASE")

    @property
    def thrift(self) -> tuple[str, int]:
        """The host and the port, as `happybase.Connection(*cluster.thrift)` takes them."""
        host, _, port = self._endpoint("THRIFT").rpartition(":")
        return host, int(port)

    @property
    def rest(self) -> str:
        """The URL of HBase's REST API."""
        return self._endpoint("REST")

    def fault(self, *words: object) -> str:
        """Runs `howdah fault` with these words, such as `"pause", "datanode-0"`, and gives what it says."""
        command = [_binary(), "fault", "--http", self.http, *map(str, words)]
        done = subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True)
        if done.returncode:
            raise ClusterError(done.stderr.strip())
        return done.stdout.strip()

    def log(self) -> str:
        """What the cluster has logged so far."""
        with open(self._log.name, encoding="utf-8", errors="replace") as log:
            return log.read()

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()
        self._log.close()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _endpoint(self, key: str) -> str:
        if f"HOWDAH_{key}" not in self.env:
            raise ClusterError("this cluster was started without RegionServers, so it has no tables")
        return self.env[f"HOWDAH_{key}"]

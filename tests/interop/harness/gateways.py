"""Stock clients for a cluster's Thrift and REST ports."""

import json
import subprocess
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Any

import happybase  # type: ignore[import-untyped]

from harness.cluster import Cluster


def thrift_address(cluster: Cluster) -> dict[str, object]:
    host, port = cluster.endpoints["thrift"].rsplit(":", 1)
    return {"host": host, "port": int(port), "timeout": 120_000}


def thrift(cluster: Cluster, **options: object) -> Any:
    return happybase.Connection(**thrift_address(cluster), **options)


def b64(data: bytes | str) -> str:
    return b64encode(data.encode() if isinstance(data, str) else data).decode()


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        assert self.status == 200, self
        return json.loads(self.body)

    @property
    def cells(self) -> list[tuple[bytes, bytes, bytes]]:
        """Each cell's row, column and value."""
        rows = self.json["Row"]
        return [(b64decode(r["key"]), b64decode(c["column"]), b64decode(c["$"])) for r in rows for c in r["Cell"]]


def curl(method: str, url: str, body: object = None, **headers: str) -> Reply:
    """Bytes are sent as they are and anything else as JSON. In a header's name, `_` stands for `-`."""
    command = ["curl", "--silent", "--show-error", "--include", "--globoff", "--path-as-is", "--noproxy", "*"]
    defaults = {"accept": "application/json", "expect": ""}
    if body is not None:
        defaults["content_type"] = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        command += ["--data-binary", "@-"]
    for name, value in (defaults | headers).items():
        command += ["--header", f"{name.replace('_', '-')}:{value}"]
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    done = subprocess.run([*command, "--request", method, url], input=data, stdout=subprocess.PIPE, check=True)
    head, content = done.stdout.split(b"\r\n\r\n", 1)
    status, *lines = head.decode().split("\r\n")
    fields = (line.split(": ", 1) for line in lines)
    return Reply(int(status.split()[1]), {name.lower(): value for name, value in fields}, content)

"""Steers java/FileSession.java, and looks at the replicas that it leaves."""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.jvm import Programs
from harness.nodes import Node

BLOCK_SIZE = 2 << 20


class Session:
    """One stock Java client. A file is named by its URL."""

    def __init__(self, process: subprocess.Popen[str]):
        self.process = process

    def send(self, verb: str, url: str, number: int = 0) -> None:
        print(verb, url, number, file=self.process.stdin, flush=True)

    def answer(self) -> str:
        assert self.process.stdout
        status, _, result = self.process.stdout.readline().rstrip("\n").partition(" ")
        if status != "ok":
            raise RuntimeError(result or "the client has ended")
        return result

    def ask(self, verb: str, url: str, number: int = 0) -> str:
        self.send(verb, url, number)
        return self.answer()

    def put(self, url: str, length: int, replication: int = 3) -> None:
        self.ask("create", url, replication)
        self.ask("write", url, length)
        self.ask("close", url)

    def read(self, url: str) -> int:
        """The length of a file, whose every byte is right."""
        return int(self.ask("read", url))

    def blocks(self, url: str) -> dict[str, set[str]]:
        """The addresses at which the NameNode lists each block, by the name of the block's file."""
        pairs = (block.split("=") for block in self.ask("blocks", url).split())
        return {name: set(addresses.split(",")) for name, addresses in pairs}

    def is_replicated(self, url: str, replication: int, live: Sequence[Node]) -> bool:
        """Whether each block is listed on just so many of the `live` nodes, and their files of it are the same."""
        nodes = {node.address: node for node in live}
        for name, addresses in self.blocks(url).items():
            if len(addresses) != replication or not addresses <= nodes.keys():
                return False
            contents = [stored(nodes[address], name) for address in addresses]
            if None in contents or len(set(contents)) > 1:
                return False
        return True


@contextmanager
def session(java: Programs) -> Iterator[Session]:
    with java.start("FileSession", timeout=900) as process:
        yield Session(process)


def replica_file(node: Node, name: str) -> Path | None:
    return next(node.data.glob(f"current/*/current/finalized/*/*/{name}"), None)


def stored(node: Node, name: str) -> bytes | None:
    path = replica_file(node, name)
    try:
        return path.read_bytes() if path else None
    except FileNotFoundError:
        return None


def eventually(holds: Callable[[], object], what: str, timeout: float = 120) -> None:
    deadline = time.monotonic() + timeout
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"not within {timeout} s: {what}")
        time.sleep(0.1)

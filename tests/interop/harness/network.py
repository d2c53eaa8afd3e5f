"""More hosts on this machine, and a port forwarder as a container runtime has one."""

import os
import socket
import socketserver
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Namespace:
    """Goes before a command to run it there."""

    enter: tuple[str, ...]
    address: str


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True, capture_output=True)


def can_make_namespaces() -> bool:
    try:
        with two_hosts():
            return True
    except (OSError, subprocess.CalledProcessError):
        return False


@contextmanager
def hosts_at(*addresses: str) -> Iterator[list[Namespace]]:
    """Network namespaces that reach each other and nothing else."""
    switch, *names = (f"howdah-{os.getpid()}-{number}" for number in range(len(addresses) + 1))
    with ExitStack() as made:
        for name in switch, *names:
            ip("netns", "add", name)
            made.callback(ip, "netns", "delete", name)
        ip("-n", switch, "link", "add", "switch", "up", "type", "bridge")
        for number, (name, address) in enumerate(zip(names, addresses, strict=True)):
            ip("link", "add", "wire", "netns", name, "type", "veth", "peer", "name", f"port{number}", "netns", switch)
            ip("-n", switch, "link", "set", f"port{number}", "master", "switch", "up")
            ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            ip("-n", name, "link", "set", "wire", "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield [Namespace(("ip", "netns", "exec", n), a) for n, a in zip(names, addresses, strict=True)]


def two_hosts() -> AbstractContextManager[list[Namespace]]:
    return hosts_at("192.0.2.1", "192.0.2.2")


class Relay(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        assert isinstance(self.server, Forwarder)
        with socket.create_connection(self.server.target) as inner:
            back = threading.Thread(target=self.copy, args=(inner, self.request), daemon=True)
            back.start()
            self.copy(self.request, inner)
            back.join()

    @staticmethod
    def copy(source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class Forwarder(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port: int, target: tuple[str, int]):
        super().__init__(("127.0.0.1", port), Relay)
        self.target = target


def main() -> None:
    """Arguments: a host, then OUTER=INNER for each loopback port to forward to it. Runs until its input ends."""
    host, *pairs = sys.argv[1:]
    for outer, inner in (map(int, pair.split("=")) for pair in pairs):
        threading.Thread(target=Forwarder(outer, (host, inner)).serve_forever, daemon=True).start()
    print("forwarding", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()

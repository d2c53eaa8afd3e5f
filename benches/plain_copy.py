"""The floor for streams: bytes through a socket into files and out again, with no protocol and no checksum."""

import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

MIB = 1 << 20


def connected(sockets: ExitStack) -> tuple[socket.socket, socket.socket]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender = sockets.enter_context(socket.create_connection(listener.getsockname()))
        return sender, sockets.enter_context(listener.accept()[0])


def receive(source: socket.socket, total: int, path: Path | None = None, onward: socket.socket | None = None) -> None:
    buffer = memoryview(bytearray(MIB))
    with open(path or os.devnull, "wb", buffering=0) as file:
        while total:
            piece = buffer[: source.recv_into(buffer)]
            total -= len(piece)
            if onward:
                onward.sendall(piece)
            file.write(piece)


def rates(parent: Path | None, mebibytes: int, replicas: int) -> dict[str, float]:
    """MiB a second down a chain of `replicas` nodes, and out of one file."""
    total, data = mebibytes * MIB, os.urandom(MIB)
    with tempfile.TemporaryDirectory(dir=parent) as folder, ThreadPoolExecutor() as threads, ExitStack() as sockets:
        senders, receivers = zip(*(connected(sockets) for _ in range(replicas)), strict=True)
        paths = [Path(folder, str(node)) for node in range(replicas)]
        began = time.monotonic()
        nodes = threads.map(receive, receivers, [total] * replicas, paths, [*senders[1:], None])
        for _ in range(mebibytes):
            senders[0].sendall(data)
        list(nodes)
        written = time.monotonic()
        reader = threads.submit(receive, receivers[0], total)
        with paths[0].open("rb") as file:
            senders[0].sendfile(file)
        reader.result()
        return {"write": mebibytes / (written - began), "read": mebibytes / (time.monotonic() - written)}

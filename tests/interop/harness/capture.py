"""Writes every packet to a file, until its input ends. It is for a network namespace that a test has made."""

import select
import socket
import sys

ALL_PROTOCOLS = socket.htons(3)
FORCE_RECEIVE_BUFFER = 33


def main() -> None:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, ALL_PROTOCOLS) as wire, open(sys.argv[1], "wb") as capture:
        wire.setsockopt(socket.SOL_SOCKET, FORCE_RECEIVE_BUFFER, 64 << 20)
        print("listening", flush=True)
        while wire in select.select([wire, sys.stdin], [], [])[0]:
            capture.write(wire.recv(1 << 17))


if __name__ == "__main__":
    main()

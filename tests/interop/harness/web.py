"""A process's HTTP port, as monitoring tools use it."""

import time
from collections.abc import Callable

from harness.gateways import curl


def get(url: str) -> tuple[int, str]:
    reply = curl("GET", url)
    return reply.status, reply.body.decode()


def fault(http: str, name: str, **options: object) -> None:
    reply = curl("POST", f"{http}/faults", {"fault": name, **options})
    assert reply.status == 200, reply


def metrics(http: str) -> dict[str, float]:
    """By name and labels, without `howdah_`."""
    series = (line.rsplit(" ", 1) for line in get(f"{http}/metrics")[1].splitlines() if not line.startswith("#"))
    return {name.removeprefix("howdah_"): float(value) for name, value in series}


def until(holds: Callable[[], object], show: Callable[[], object] = lambda: "") -> None:
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline, show()
        time.sleep(0.2)

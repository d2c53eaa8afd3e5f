"""What the servers' processes spend while a client drives them."""

import bisect
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

PERIOD = 0.02
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Sample(NamedTuple):
    when: float
    cpu_seconds: float
    resident_bytes: int


def sample(pids: Iterable[int]) -> Sample:
    """The sums over the processes. CPU time is that in user and kernel mode, of all threads that they have had."""
    seconds, pages = 0.0, 0
    for pid in pids:
        # The id that `clock_getcpuclockid` gives. Its ticks are nanoseconds, where those of /proc are 10 ms.
        seconds += time.clock_gettime(~pid << 3 | 2)
        pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return Sample(time.time(), seconds, pages * PAGE_BYTES)


class Meter:
    """Takes samples for as long as its `with` block runs, and then tells of any stretch of that time."""

    def __init__(self, pids: Iterable[int]):
        self.pids = list(pids)
        self.samples = [sample(self.pids)]
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self.watch)

    def __enter__(self) -> "Meter":
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        self.thread.join()
        self.samples.append(sample(self.pids))

    def watch(self) -> None:
        while not self.stop.wait(PERIOD):
            self.samples.append(sample(self.pids))

    def spent(self, began: float, ended: float) -> tuple[float, int]:
        """CPU seconds and peak resident bytes, from the last sample before the stretch to the first after it."""
        first = max(0, bisect.bisect_right(self.samples, began, key=lambda it: it.when) - 1)
        samples = self.samples[first : bisect.bisect_left(self.samples, ended, key=lambda it: it.when) + 1]
        return samples[-1].cpu_seconds - samples[0].cpu_seconds, max(it.resident_bytes for it in samples)

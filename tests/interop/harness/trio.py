"""Three machines that each run `howdah up --peers`, what can befall one, and stock clients that work meanwhile."""

import json
import random
import secrets
import shutil
import signal
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.cluster import Cluster, Settings, howdah_binary, howdah_command
from harness.jvm import Programs, command
from harness.network import Namespace, ip
from harness.secured import sourcing

KINDS = ("rename", "write", "append", "hsync", "put", "increment", "scan", "admin")


def loopback_hosts() -> list[Namespace]:
    """Four addresses on which the usual ports are free."""
    subnet = f"127.{random.randrange(1, 255)}.{random.randrange(255)}"
    return [Namespace((), f"{subnet}.{number}") for number in range(1, 5)]


class Trio(Cluster):
    """A machine is named by its address. The fourth host has the clients."""

    def __init__(self, home: Path, hosts: Sequence[Namespace], settings: Settings | None = None, secured: bool = False):
        super().__init__(home, settings=settings)
        self.secured = secured
        self.hosts = {host.address: host for host in hosts}
        *self.machines, self.outside = self.hosts

    def start(self) -> None:
        (self.home / "secret").write_text(secrets.token_hex())
        self.switch_on(*self.machines)
        self.endpoints = json.loads((self.home / f"{self.machines[0]}.json").read_text())
        self.endpoints["conf"] = str(shutil.copytree(self.endpoints["conf"], self.home / "conf", dirs_exist_ok=True))

    def switch_on(self, *machines: str) -> None:
        ready_files = {machine: self.home / f"{machine}.json" for machine in machines}
        for machine, ready_file in ready_files.items():
            ready_file.unlink(missing_ok=True)
            peers = ["--peers", ",".join(self.machines)] if machine in self.machines else ["--join", self.machines[0]]
            flags = [
                *peers,
                "--listen",
                machine,
                f"--secret-file={self.home}/secret" if self.secured else "--auth=none",
            ]
            line = howdah_command("up", self.home / machine, ready_file, flags, self.settings)
            self.spawn(machine, [*self.hosts[machine].enter, *line])
        for machine, ready_file in ready_files.items():
            self.wait_for(machine, ready_file.exists, timeout=180)

    def client_prefix(self) -> list[str]:
        return [*self.hosts[self.outside].enter, *(sourcing(self.endpoints["conf"]) if self.secured else [])]

    def howdah(self, verb: str, *words: str) -> subprocess.CompletedProcess[str]:
        line = [*self.client_prefix(), str(howdah_binary()), verb, "--conf", self.endpoints["conf"], *words]
        return subprocess.run(line, capture_output=True, text=True, timeout=180)

    def leader(self) -> str:
        """Waits until every NameNode leads or follows."""
        deadline = time.monotonic() + 120
        while (listing := self.howdah("admin", "namenodes")).returncode:
            assert time.monotonic() < deadline, listing
            time.sleep(0.2)
        return next(line.split(":")[0] for line in listing.stdout.splitlines() if " leader " in line)

    def await_replicas(self) -> None:
        """Of all blocks but one: Java adds a DataNode to a file that it keeps open only when it loses another."""
        deadline = time.monotonic() + 180
        while json.loads((report := self.howdah("admin", "report", "--json")).stdout)["under_replicated_blocks"] > 1:
            assert time.monotonic() < deadline, report
            time.sleep(0.5)

    @contextmanager
    def killed(self, machine: str) -> Iterator[None]:
        self.kill(machine)
        yield
        self.switch_on(machine)

    @contextmanager
    def emptied(self, machine: str) -> Iterator[None]:
        with self.killed(machine):
            shutil.rmtree(self.home / machine)
            yield

    @contextmanager
    def stopped(self, machine: str) -> Iterator[None]:
        self.processes[machine].terminate()
        assert self.processes[machine].wait(60) == 0
        yield
        self.switch_on(machine)

    @contextmanager
    def paused(self, machine: str) -> Iterator[None]:
        self.processes[machine].send_signal(signal.SIGSTOP)
        yield
        self.processes[machine].send_signal(signal.SIGCONT)
        self.restart_if_it_ends(machine)

    @contextmanager
    def cut_off(self, machine: str) -> Iterator[None]:
        namespace = self.hosts[machine].enter[-1]
        ip("-n", namespace, "link", "set", "wire", "down")
        yield
        ip("-n", namespace, "link", "set", "wire", "up")
        self.restart_if_it_ends(machine)

    def restart_if_it_ends(self, machine: str) -> None:
        """As a service manager would. A RegionServer that was taken for dead stops its process."""
        try:
            self.processes[machine].wait(5)
        except subprocess.TimeoutExpired:
            return
        self.switch_on(machine)


class Clients:
    """Runs java/ThroughFailures.java inside a `with` block, which ends with its check."""

    def __init__(self, trio: Trio, java: Programs, pause_millis: int = 50):
        first = Path(f"{trio.endpoints['conf']}:{java.classes}")
        line = command(first, *java.options, "ThroughFailures", pause_millis, pom=java.pom)
        line = [*trio.client_prefix(), *line]
        self.process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.steps: dict[str, list[float]] = defaultdict(list)
        """When each kind of work has ended a step."""
        self.listener = threading.Thread(target=self.listen)

    def listen(self) -> None:
        for line in self.process.stdout or ():
            self.steps[line.strip()].append(time.monotonic())

    def await_progress(self) -> None:
        goals, deadline = {kind: len(self.steps[kind]) + 3 for kind in KINDS}, time.monotonic() + 240
        while stuck := [kind for kind in KINDS if len(self.steps[kind]) < goals[kind]]:
            assert self.process.poll() is None, "a call has failed"
            assert time.monotonic() < deadline, f"stuck: {stuck}"
            time.sleep(0.05)

    def __enter__(self) -> "Clients":
        self.listener.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None and self.process.stdin:
                self.process.stdin.close()
                self.listener.join(240)
                assert self.steps["whole"], "the clients have found something amiss"
        finally:
            self.process.kill()
            self.process.wait()

"""Machines on which a manual's commands run: each has a network namespace, and a folder for its absolute paths.

Run as a program, this module stands in for systemctl, and takes each command line from packaging/howdah@.service.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from string import Template

from harness import INTEROP, PROJECT
from harness.cluster import howdah_binary
from harness.network import Namespace

OWN_PATHS = re.compile(r"(?<![\w/])/(?:etc|run|var/lib|srv)\b")


@dataclass(frozen=True)
class Machine:
    host: Namespace
    root: Path

    def run(self, script: str) -> str:
        systemctl = f'systemctl() {{ (cd {INTEROP} && {sys.executable} -m harness.machines {self.root} "$@"); }}'
        own = OWN_PATHS.sub(lambda path: f"{self.root}{path[0]}", script)
        howdah = f'howdah() {{ {howdah_binary()} "$@"; }}'
        self.root.mkdir(exist_ok=True)
        command = [*self.host.enter, "timeout", "120", "bash", "-ec", f"{systemctl}\n{howdah}\n{own}"]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, f"on {self.host.address}:\n{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def switch_off(self) -> None:
        for pid_file in self.root.glob("howdah@*.pid"):
            stop(pid_file, signal.SIGKILL)


def start(root: Path, unit: str) -> None:
    role = unit.removeprefix("howdah@")
    text = (PROJECT / "packaging/howdah@.service").read_text().replace("%i", role)
    service = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
    folders = {
        "STATE_DIRECTORY": root / "var/lib" / service["StateDirectory"],
        "RUNTIME_DIRECTORY": root / "run" / service["RuntimeDirectory"],
    }
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    flags = (root / service["EnvironmentFile"].lstrip("-/")).read_text().removeprefix("FLAGS=")
    _, *words = shlex.split(Template(service["ExecStart"]).substitute(folders, FLAGS=flags))
    environment = os.environ | {"HADOOP_USER_NAME": service["User"]}
    with (root / f"{unit}.log").open("ab") as log:
        process = subprocess.Popen([howdah_binary(), *words], env=environment, stdout=log, stderr=log)
    (root / f"{unit}.pid").write_text(str(process.pid))


def stop(pid_file: Path, how: signal.Signals) -> None:
    pid = int(pid_file.read_text())
    pid_file.unlink()

    def is_running() -> bool:
        try:
            # It is nobody's child by now, so it may stay a zombie, which has no command line.
            return str(pid_file.parent) in Path(f"/proc/{pid}/cmdline").read_text()
        except OSError:
            return False

    if is_running():
        os.kill(pid, how)
    while is_running():
        time.sleep(0.02)


def main() -> None:
    root, verb, *words = sys.argv[1:]
    for unit in (word for word in words if word != "--now"):
        pid_file = Path(root, f"{unit}.pid")
        if verb in ("stop", "disable", "restart") and pid_file.exists():
            stop(pid_file, signal.SIGTERM)
        if verb in ("start", "enable", "restart") and not pid_file.exists():
            start(Path(root), unit)


if __name__ == "__main__":
    main()

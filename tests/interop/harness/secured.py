"""A cluster with authentication, and stock clients that come to it as one user."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import jvm
from harness.cluster import Cluster, Settings, howdah_binary


def sourcing(directory: Path | str) -> list[str]:
    """What comes before a command that is to run after `. DIRECTORY/env`."""
    return ["bash", "-c", '. "$0/env" && exec "$@"', str(directory)]


class User:
    """Runs commands in a shell that has sourced the `env` of a directory."""

    def __init__(self, directory: Path, variables: Mapping[str, object] | None = None, enter: Sequence[str] = ()):
        self.directory = directory
        self.variables = dict(variables or {})
        self.enter = enter

    def line(self, *command: object) -> list[str]:
        assignments = [f"{name}={value}" for name, value in {"no_proxy": "*", **self.variables}.items()]
        return [*self.enter, *sourcing(self.directory), "env", *assignments, *map(str, command)]

    def attempt(self, *command: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
        line = self.line(*command)
        return subprocess.run(line, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1200)

    def run(self, *command: object, cwd: Path | None = None) -> str:
        done = self.attempt(*command, cwd=cwd)
        assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr[-6000:]}"
        return done.stdout

    def howdah(self, *words: object) -> str:
        return self.run(howdah_binary(), *words)

    def java_command(self, programs: jvm.Programs, main: str, *arguments: object) -> list[str]:
        first = Path(f"{self.directory}:{programs.classes}")
        return jvm.command(first, *programs.options, main, *arguments, pom=programs.pom)

    def java(self, programs: jvm.Programs, main: str, *arguments: object) -> str:
        return self.run(*self.java_command(programs, main, *arguments))

    def variable(self, name: str) -> str:
        return self.run("printenv", name).strip()

    def with_credentials(self, name: str, directory: Path, *flags: str) -> "User":
        """Another user, with a home directory. This one has to be a superuser."""
        self.howdah("admin", "credentials", name, "--out", directory, *flags)
        self.make_home(name)
        return User(directory, enter=self.enter)

    def with_ticket(self, name: str, directory: Path) -> "User":
        """The same, by a new principal of the temporary KDC."""
        directory.mkdir()
        kadmin = shutil.which("kadmin.local", path=f"{os.environ['PATH']}:/usr/sbin")
        self.run(kadmin, "addprinc", "-randkey", name)
        self.run(kadmin, "ktadd", "-k", directory / "keytab", name)
        self.make_home(name)
        user = User(self.directory, {"KRB5CCNAME": directory / "tickets"})
        user.run("kinit", "-k", "-t", directory / "keytab", name)
        return user

    def make_home(self, name: str) -> None:
        self.howdah("fs", "mkdir", "-p", f"/user/{name}")
        self.howdah("fs", "chown", name, f"/user/{name}")


class Secured(Cluster):
    """`howdah up --temp --auth ...`, with all its files under `home`."""

    def __init__(
        self, home: Path, auth: str, datanodes: int = 1, regionservers: int = 1, settings: Settings | None = None
    ):
        super().__init__(home, datanodes, regionservers, settings)
        self.auth = auth

    def start(self) -> None:
        ready_file = self.home / "ready.json"
        flags = [f"--datanodes={self.datanodes}", f"--regionservers={self.regionservers}", f"--auth={self.auth}"]
        flags += [f"-D{key}={value}" for key, value in self.settings.items()]
        up = [str(howdah_binary()), "up", "--temp", "--free-ports", f"--ready-file={ready_file}", *flags]
        self.spawn("howdah", ["env", f"TMPDIR={self.home}", "HOWDAH_LOG=info,audit=debug", *up])
        self.wait_for("howdah", ready_file.exists, timeout=120)
        self.endpoints = json.loads(ready_file.read_text())
        self.superuser = User(Path(self.endpoints["conf"]))

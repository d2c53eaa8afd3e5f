"""`hadoop fs` and `howdah fs`, to be called alike."""

import getpass
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from harness.cluster import howdah_binary
from harness.jvm import Programs

SUPERUSER = getpass.getuser()


class Result(NamedTuple):
    status: int
    output: bytes


class HadoopShell:
    """Steers java/Shell.java."""

    def __init__(self, process: subprocess.Popen[str], url: str):
        self.process = process
        self.url = url

    def __call__(self, *words: str, stdin: bytes = b"", user: str = SUPERUSER) -> Result:
        fields = [user.encode(), stdin, *(word.encode() for word in ("-fs", self.url, *words))]
        print(",".join(field.hex() for field in fields), file=self.process.stdin, flush=True)
        assert self.process.stdout
        status, output = self.process.stdout.readline().split(",")
        return Result(int(status), bytes.fromhex(output))


@contextmanager
def hadoop_shell(java: Programs, url: str) -> Iterator[HadoopShell]:
    with java.start("Shell", timeout=900) as process:
        yield HadoopShell(process, url)


class HowdahShell:
    def __init__(self, url: str):
        self.url = url

    def __call__(self, *words: str, stdin: bytes = b"", user: str = SUPERUSER) -> Result:
        line, environment = [str(howdah_binary()), "fs", "-fs", self.url], os.environ | {"HADOOP_USER_NAME": user}
        done = subprocess.run([*line, *words], input=stdin, env=environment, stdout=subprocess.PIPE, timeout=120)
        return Result(done.returncode, done.stdout)

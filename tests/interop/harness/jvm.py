"""Java with Apache's jars: the stock clients, and our programs that drive them."""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import INTEROP, PROJECT

CONF = INTEROP / "conf"
POM = INTEROP / "pom.xml"
OPENED_PACKAGES = (
    "java.io",
    "java.lang",
    "java.lang.reflect",
    "java.nio",
    "java.util",
    "java.util.concurrent",
    "jdk.internal.misc",
    "jdk.internal.ref",
    "sun.nio.ch",
)
# A client in a test lives for seconds, so starting quickly beats compiling well.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def built(kind: str, sources: Sequence[Path], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills from `sources`, kept under target/ until they change."""
    digest = hashlib.sha256(b"\0".join(source.read_bytes() for source in sources)).hexdigest()[:12]
    folder = PROJECT / "target/interop" / f"{kind}-{digest}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, kind)
            draft.mkdir()
            build(draft)
            # Another run may have built the same meanwhile.
            if not folder.exists():
                draft.rename(folder)
    return folder


def jars(pom: Path = POM) -> str:
    """The class path of the jars that `pom` names, which are downloaded on first use."""

    def download(folder: Path) -> None:
        maven = ["mvn", "-q", "-B", "-f", str(pom), "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        subprocess.run(maven, check=True, stdout=sys.stderr)

    return f"{built('jars', [pom], download)}/*"


def compiled(folder: Path, pom: Path = POM, shared: Sequence[Path] = ()) -> Path:
    """The classes of the programs in `folder`, and of the `shared` sources. A warning is an error."""
    sources = [*sorted(folder.glob("*.java")), *shared]

    def compile_into(classes: Path) -> None:
        # Left out are the two lints that judge Apache's jars instead of our source.
        lint = ["-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-encoding", "UTF-8"]
        subprocess.run(["javac", *lint, "-cp", jars(pom), "-d", classes, *sources], check=True)

    return built("classes", [pom, *sources], compile_into)


def command(
    first: Path, *arguments: object, log_level: str = "ERROR", pom: Path = POM, opened: Sequence[str] = OPENED_PACKAGES
) -> list[str]:
    """A `java` command line with `first` at the head of its class path."""
    return [
        "java",
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in opened),
        "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
        "-Dfile.encoding=UTF-8",
        f"-Dlog4j.configuration={(CONF / 'log4j.properties').as_uri()}",
        f"-Dlog.level={log_level}",
        *("-cp", f"{first}:{CONF}:{jars(pom)}"),
        *map(str, arguments),
    ]


class Programs:
    """Runs the Java programs of one folder, and any class in the jars that `pom` names."""

    def __init__(
        self, folder: Path, options: Sequence[str] = QUICK_START, pom: Path = POM, shared: Sequence[Path] = ()
    ) -> None:
        self.classes = compiled(folder, pom, shared)
        self.pom = pom
        self.options = options
        self.opened: Sequence[str] = OPENED_PACKAGES

    def attempt(
        self, main: str, *arguments: object, user: str | None = None, timeout: float = 300
    ) -> subprocess.CompletedProcess[bytes]:
        """Runs a program to its end, whatever its exit status."""
        environment = os.environ | {"LC_ALL": "C.UTF-8"} | ({"HADOOP_USER_NAME": user} if user else {})
        line = command(self.classes, *self.options, main, *arguments, pom=self.pom, opened=self.opened)
        return subprocess.run(line, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout)

    def run(self, main: str, *arguments: object, user: str | None = None, timeout: float = 300) -> str:
        """The standard output of a program that must succeed."""
        done = self.attempt(main, *arguments, user=user, timeout=timeout)
        if done.returncode:
            raise RuntimeError(f"{main} exited with {done.returncode}:\n{done.stderr.decode(errors='replace')[-6000:]}")
        return done.stdout.decode()

    @contextmanager
    def start(self, main: str, *arguments: object, timeout: float = 300) -> Iterator[subprocess.Popen[str]]:
        """A running program with piped standard input and output. Leaving the block, or the timeout, kills it."""
        line = command(self.classes, *self.options, main, *arguments, pom=self.pom, opened=self.opened)
        with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            watchdog = threading.Timer(timeout, process.kill)
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                process.kill()


if __name__ == "__main__":
    folder, *shared = map(Path, sys.argv[1:])
    compiled(folder, folder / "pom.xml" if (folder / "pom.xml").exists() else POM, shared)

"""Apache's command-line tools, led to a cluster by its site files."""

import subprocess
from pathlib import Path

from harness import jvm
from harness.cluster import Cluster


def conf_of(cluster: Cluster) -> Path:
    return Path(cluster.endpoints.get("conf", cluster.home / "master"))


def tool(cluster: Cluster, main: str, *arguments: object, status: int = 0, pom: Path = jvm.POM) -> str:
    """All that the class `org.apache.hadoop.MAIN` prints and logs. It must exit with `status`."""
    name = f"org.apache.hadoop.{main}"
    line = jvm.command(conf_of(cluster), *jvm.QUICK_START, name, *arguments, log_level="INFO", pom=pom)
    done = subprocess.run(line, cwd=cluster.home, input="", capture_output=True, text=True, timeout=600)
    assert done.returncode == status, f"{done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout + done.stderr

"""Apache's HBase shell."""

import subprocess

from harness import INTEROP
from harness.jvm import QUICK_START, command

FOLDER = INTEROP / "hbase_shell"


def hbase_shell(zookeeper: str, script: str) -> str:
    """What the shell prints for `script`, in which every command must succeed."""
    bootstrap = ["org.jruby.Main", "-X+O", "-e", "require 'jar-bootstrap'", "--"]
    arguments = ["--noninteractive", f"-Dhbase.zookeeper.quorum={zookeeper}"]
    line = command(FOLDER, *QUICK_START, *bootstrap, *arguments, pom=FOLDER / "pom.xml")
    done = subprocess.run(line, input=script, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(f"the shell exited with {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout

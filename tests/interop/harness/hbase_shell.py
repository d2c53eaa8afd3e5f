"""Apache's HBase shell."""

import subprocess
import tempfile
from pathlib import Path

from harness import INTEROP
from harness.apache import write_site
from harness.jvm import QUICK_START, command

FOLDER = INTEROP / "hbase_shell"


def hbase_shell(zookeeper: str, script: str) -> str:
    """What the shell prints for `script`, in which every command must succeed."""
    bootstrap = ["org.jruby.Main", "-X+O", "-e", "require 'jar-bootstrap'", "--"]
    # Not by -D, since some commands make a configuration of their own.
    with tempfile.TemporaryDirectory() as conf:
        write_site(Path(conf, "hbase-site.xml"), {"hbase.zookeeper.quorum": zookeeper})
        line = command(Path(conf), *QUICK_START, *bootstrap, "--noninteractive", pom=FOLDER / "pom.xml")
        done = subprocess.run(line, input=script, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(f"the shell exited with {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout

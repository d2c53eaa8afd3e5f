"""The Go client colinmarc/hdfs, which has its own code for every protocol."""

import hashlib
import random
import subprocess

import pytest

from harness import INTEROP

BLOCK = 1 << 20


@pytest.mark.slow
def test_it_creates_appends_reads_and_checksums(start_howdah, java, tmp_path):
    cluster = start_howdah(datanodes=3, regionservers=0)
    contents, source = random.Random(1).randbytes(2 * BLOCK + 70_001), tmp_path / "source"
    source.write_bytes(contents)

    command = ["go", "run", ".", cluster.hdfs.removeprefix("hdfs://"), "/file", source]
    printed = subprocess.run(command, cwd=INTEROP / "go", stdout=subprocess.PIPE, text=True, check=True, timeout=600)

    # Java's checksum is of a copy that was written in one go.
    shell = ["org.apache.hadoop.fs.FsShell", "-fs", cluster.hdfs, f"-Ddfs.blocksize={BLOCK}"]
    java.run(*shell, "-put", source, "/copy")
    assert dict(map(str.split, printed.stdout.splitlines())) == {
        "size": str(len(contents)),
        "sha256": hashlib.sha256(contents).hexdigest(),
        "across": contents[BLOCK - 8 : BLOCK + 8].hex(),
        "checksum": java.run(*shell, "-checksum", "/copy").strip()[-32:],
    }
    assert java.attempt(*shell, "-cat", "/file").stdout == contents

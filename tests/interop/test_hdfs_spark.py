"""PySpark, with the Hadoop client that it brings."""

import glob
import json
import os
import subprocess

import pytest
from hdfs_native import Client

from harness import INTEROP, jvm


@pytest.mark.slow
def test_it_writes_changes_and_reads_partitioned_parquet(start_howdah, tmp_path):
    cluster = start_howdah(datanodes=3, regionservers=0)
    command = [INTEROP / "python", INTEROP / "spark/job.py", f"{cluster.hdfs}/table"]
    environment = os.environ | {"INTEROP_PACKAGES": "spark", "SPARK_LOCAL_IP": "127.0.0.1"}
    job = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True, timeout=1200)

    sums = {str(part): sum(range(part, 400 if part == 3 else 120_000, 4)) for part in range(4)}
    assert json.loads(job.stdout) == sums
    names = {status.path.rsplit("/", 1)[1] for status in Client(cluster.hdfs).list_status("/table")}
    assert names == {"_SUCCESS", "part=0", "part=1", "part=2", "part=3"}


@pytest.mark.slow
def test_delta_iceberg_and_a_stream_go_on_after_a_crash(start_howdah, tmp_path):
    cluster = start_howdah(regionservers=0)
    jars = ",".join(glob.glob(jvm.jars(INTEROP / "spark/pom.xml")))
    environment = os.environ | {"INTEROP_PACKAGES": "spark", "SPARK_LOCAL_IP": "127.0.0.1"}
    # Their files name the NameNode by its port, which `up` keeps.
    command = [INTEROP / "python", INTEROP / "spark/lakehouse.py", cluster.hdfs, jars]
    for step, end in enumerate((100, 200)):
        printed = subprocess.check_output([*command, str(step)], cwd=tmp_path, env=environment, timeout=1200)
        assert json.loads(printed.splitlines()[-1]) == [sum(range(0, end, 2))] * 2 + [sum(range(end))]
        cluster.kill()
        cluster.start()

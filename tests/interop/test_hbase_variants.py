"""The tests of the tables that need only Howdah, again: under the 2.5 client, and with the tables on Apache HDFS."""

import os
import subprocess
import sys

import pytest

from harness import INTEROP
from harness.apache import Apache

pytestmark = pytest.mark.slow


def rerun(tests, **variables):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not never_repeated", *tests]
    done = subprocess.run(command, cwd=INTEROP, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    assert done.returncode == 0


def table_tests(*leaving_out):
    return sorted(path.name for path in INTEROP.glob("test_hbase_*.py") if path.stem[11:] not in leaving_out)


def test_the_2_5_client():
    # Apache has no 2.5 build of the codecs that the test of store files needs.
    rerun(table_tests("files"), INTEROP_HBASE_CLIENT="hbase25")


def test_the_tables_on_apache_hdfs(tmp_path):
    # These kill or damage their own file system, or need two; the failover test has a case of its own on Apache's.
    with Apache(tmp_path, regionservers=0) as apache:
        rerun(table_tests("crash", "failover", "row_rules", "salvage"), INTEROP_TABLES_ON=apache.hdfs)

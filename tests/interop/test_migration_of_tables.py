"""`howdah migrate tables`, on what Apache HBase has written."""

import json
import subprocess
from pathlib import Path

import pytest

from harness.apache import Apache
from harness.cluster import Howdah, howdah_binary
from harness.secured import User
from test_hbase_rows import way_in

pytestmark = pytest.mark.slow

ACCESS_CONTROLLER = "org.apache.hadoop.hbase.security.access.AccessController"
WITH_GRANTS = {f"hbase.coprocessor.{it}.classes": ACCESS_CONTROLLER for it in ("master", "region", "regionserver")}


class ApacheTables(Apache):
    """HBase alone, in /apache of the file system that `endpoints` names."""

    def start(self):
        self.settings |= WITH_GRANTS | {"hbase.security.authorization": "true", "hbase.rootdir": f"{self.hdfs}/apache"}
        for name, line in self.launch_hbase().items():
            self.wait_for_line(name, line)


def obstacles(howdah):
    addresses = ["--fs", howdah.hdfs, "--hbase", howdah.hbase, "--from", f"{howdah.hdfs}/apache"]
    done = subprocess.run([howdah_binary(), "migrate", "tables", "--json", *addresses], stdout=subprocess.PIPE)
    assert done.returncode == 3
    return " ".join(json.loads(done.stdout)["obstacles"])


def test_tables_scan_the_same_after_they_are_copied_and_after_they_are_moved(java, tmp_path):
    with Howdah(tmp_path / "howdah") as howdah:
        apache = ApacheTables(tmp_path / "apache")
        apache.endpoints["hdfs"] = howdah.hdfs
        with apache:
            assert "is running or has crashed" in obstacles(howdah)
            expected = java.run("VariedTables", way_in(apache), timeout=900).splitlines()
            for role in ("regionserver0", "master"):
                apache.processes[role].wait(300)
        assert len(expected) > 1000 and "without authentication" in obstacles(howdah)

        howdah.kill()
        howdah.flags = ["--auth", "token"]
        howdah.start()
        superuser = User(Path(howdah.endpoints["conf"]))
        for flags in [[], ["--move"]]:
            said = superuser.howdah("migrate", "tables", "--from", f"{howdah.hdfs}/apache", *flags)
            assert said.splitlines() == [
                "Left behind: The snapshot of-mob. ExportSnapshot copies it.",
                "Brought in 5 tables.",
            ]
            if flags:
                assert "Brought in" in superuser.howdah("migrate", "tables", "--from", f"{howdah.hdfs}/apache", *flags)
            assert superuser.java(java, "VariedTables").splitlines() == expected
            assert "ada" in superuser.howdah("table", "permissions", "mob")
            assert "@ops" in superuser.howdah("table", "permissions", "@shop")
            assert superuser.howdah("table", "snapshot", "list", "--json") == ""
            for table in superuser.howdah("table", "list").split():
                superuser.howdah("table", "drop", table)
            assert (
                superuser.attempt(howdah_binary(), "fs", "test", "-e", "/apache/hbase.version").returncode == 0
            ) != bool(flags)

"""The benchmark still runs, on both systems. Its figures are not judged."""

import re
import subprocess

import pytest

from harness import PROJECT
from harness.cluster import howdah_binary

pytestmark = pytest.mark.slow


def test_the_generator_drives_apache(apache):
    works = ["mkdirs", "delete", "stat", "locate", "list", "read", "ycsb-f", "scan", "filtered-scan"]
    sizes = ["--files", "20", "--mebibytes", "2", "--rows", "1100", "--seconds", "0.1"]
    command = [howdah_binary(), "bench", "--fs", apache.hdfs, "--hbase", apache.hbase, *sizes, *works]
    lines = subprocess.check_output(command, text=True, timeout=300).splitlines()
    assert set(works) < {line.split()[0] for line in lines}


def test_a_small_run_writes_the_tables_and_the_chart(tmp_path):
    scenarios = ["start", "names", "ram-3", "tables", "store-files", "beyond-memory"]
    flags = ["--runs", "1", "--scale", "0.01", "--systems", "flush", "--scenarios", *scenarios]
    subprocess.run([PROJECT / "benches/run", *flags, "--out", tmp_path], check=True, timeout=600)
    tables = (tmp_path / "tables.md").read_text()
    assert tables.count("| ycsb-f |") == 2
    # Beside each client's row stands that of its floor.
    assert tables.count("| read x3 in RAM |") == tables.count("| list |") == 4
    assert tables.count("| scan from store files |") == 2 and "| ycsb-b beyond memory |" in tables
    assert (tmp_path / "chart.svg").read_text().startswith("<svg")


def test_simulated_datanodes_fill_and_restart_either_namenode(tmp_path):
    flags = ["--runs", "1", "--scale", "0.002", "--scenarios", "restart", "namespace"]
    subprocess.run([PROJECT / "benches/run", *flags, "--out", tmp_path], check=True, timeout=600)
    tables = (tmp_path / "tables.md").read_text()
    assert "restart " in tables and "namespace " in tables


def test_a_small_fleet_reports_at_each_interval_and_in_a_storm():
    output = subprocess.check_output([PROJECT / "benches/run", "datanodes", "--scale", "0.01"], text=True, timeout=600)
    assert {"10", "Apache, storm", "Howdah, storm"} < set(re.findall(r"^\| (.*?) \|", output, re.MULTILINE))


def test_each_work_grows_from_a_small_size():
    output = subprocess.check_output([PROJECT / "benches/run", "growth", "--scale", "0.01"], text=True, timeout=900)
    assert "| touch-regions |" in output and "| get-deleted |" in output


def test_a_small_namespace_is_summed_deleted_and_saved():
    output = subprocess.check_output([PROJECT / "benches/run", "namespace", "--scale", "0.002"], text=True, timeout=600)
    assert "| Apache |" in output and "| Memory that it adds, % |" in output

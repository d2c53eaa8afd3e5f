"""Regions on real processes: splits by size, a graceful stop, and a Master that changes its address."""

import json
import random
import subprocess

import pytest

from harness.cluster import howdah_binary

ROWS = 4000


def table(address, *words):
    command = [howdah_binary(), "table", "--hbase", address, *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


@pytest.mark.long
def test_a_table_splits_by_size_and_outlives_its_masters_address_and_a_server(nodes, tmp_path):
    nodes.settings |= {"hbase.regionserver.msginterval": 200, "hbase.hregion.max.filesize": 1 << 20}
    nodes.add("namenode")
    nodes.add("datanode")
    nodes.add_hbase(2, "howdah")
    [master], (first, second) = nodes.all("master"), nodes.all("regionserver")
    entrance, rows, values = second.endpoints["regionserver"], tmp_path / "rows.csv", random.Random(1)
    rows.write_text("row,f:q\n" + "".join(f"{row:04},{values.randbytes(400).hex()}\n" for row in range(ROWS)))

    def servers():
        return [region["server"] for region in json.loads(table(entrance, "--json", "describe", "t"))["regions"]]

    table(entrance, "create", "t", "f")
    table(entrance, "import", "t", rows)
    table(entrance, "flush", "t")
    nodes.wait_for(master.name, lambda: len(found := servers()) >= 4 and len(set(found) - {None}) == 2, timeout=120)

    master.kill()
    master.endpoints = {}
    master.start()
    table(master.endpoints["hbase"], "create", "u", "f")
    assert first.stop() == 0
    assert first.endpoints["regionserver"] not in servers()
    assert table(entrance, "count", "t").split()[0] == str(ROWS)
    assert "open elsewhere" not in master.log()

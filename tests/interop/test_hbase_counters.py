"""Increments, appends and conditions count once each, though replies are lost and their regions split and merge."""

import subprocess

import pytest

from harness.cluster import howdah_binary
from test_hdfs_clients import outcomes


@pytest.mark.long
def test_each_write_with_a_nonce_counts_once_and_gets_its_own_answer(start_howdah, java):
    cluster = start_howdah(regionservers=2, flags=["--faults"])
    for method in ("Mutate", "Multi"):
        cut = ["fault", "cut", method, "--reply", "--chance", "0.05", "--http", cluster.http]
        subprocess.run([howdah_binary(), *cut], check=True)

    found = outcomes(java.run("Contention", f"zookeeper={cluster.zookeeper}"))

    turns = found.pop("turns")
    counted = ("numbers given", "lengths given", "appended", "alone", "batched", "with a put")
    assert found == dict.fromkeys(counted, turns) | {"swaps not told": "0"}

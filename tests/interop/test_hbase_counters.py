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


@pytest.mark.long
def test_an_increment_whose_reply_is_lost_while_250_000_others_pass_counts_once(start_howdah, java):
    cluster = start_howdah(flags=["--faults"])
    subprocess.run([howdah_binary(), "fault", "drop", "Mutate", "--reply", "--http", cluster.http], check=True)
    with java.start("LateRetry", f"zookeeper={cluster.zookeeper}", 250_000, timeout=900) as program:
        assert program.stdout.readline() == "others=250000\n"
        subprocess.run([howdah_binary(), "fault", "clear", "--http", cluster.http], check=True)
        assert program.stdout.read() == "answer=1\nstored=1\n"

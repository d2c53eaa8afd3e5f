"""Comparators, and regular expressions above all, decide as hbase-client's own classes do."""

import pytest


@pytest.mark.long
def test_random_comparators_agree_with_java(start_howdah, java):
    *disagreements, passed = java.run("Comparators", f"zookeeper={start_howdah().zookeeper}", 1, 1500).splitlines()
    assert disagreements == []
    assert int(passed) > 30_000

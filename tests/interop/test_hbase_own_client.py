import pytest


@pytest.mark.slow
def test_our_table_client_passes_its_basic_tests_on_apache_hbase(apache, cargo_test):
    cargo_test("tables::basics", HOWDAH_TEST_HBASE=apache.hbase)

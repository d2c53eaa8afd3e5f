import pytest


@pytest.mark.slow
def test_our_file_system_client_passes_its_basic_tests_on_apache_hdfs(apache, cargo_test):
    cargo_test("files", HOWDAH_TEST_HDFS=apache.hdfs)

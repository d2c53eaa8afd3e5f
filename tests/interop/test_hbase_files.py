"""Store files go both ways between Howdah and Apache's reader and writer."""

import pytest

from test_hbase_rows import way_in
from test_hdfs_clients import outcomes

COMPRESSIONS = ["NONE", "GZ", "SNAPPY", "LZ4", "ZSTD"]


@pytest.mark.long
def test_apaches_reader_reads_each_compression_bloom_filter_and_depth_of_index(start_howdah, java):
    cluster = start_howdah()
    assert java.run("StoreFiles", way_in(cluster), f"{cluster.hdfs}/hbase").splitlines() == [
        "NONE NONE 2 1",
        *(f"{compression} ROW 800 3" for compression in COMPRESSIONS),
        "NONE ROWCOL 14000 2",
        "LZ4 ROW 28000 2",
    ]


@pytest.mark.long
def test_files_of_apaches_writer_load_with_the_stock_tool_and_read_back_equal(start_howdah, java):
    cluster = start_howdah()
    assert outcomes(java.run("BulkLoads", way_in(cluster), f"{cluster.hdfs}/loads")) == {
        **dict.fromkeys(COMPRESSIONS, "equal, and 0 files are left"),
        # The tool itself deletes a file that it has cut, even when it asks for copies.
        "moved": "equal, and 0 files are left",
        "copied": "equal, and 1 files are left",
    }

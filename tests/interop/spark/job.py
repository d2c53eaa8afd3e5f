"""Writes a partitioned Parquet table at the URL given, changes it, reads it back, and prints what it finds as JSON."""

import json
import sys

from pyspark.sql import DataFrame, SparkSession

url = sys.argv[1]
spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "2")
    .config("spark.sql.sources.partitionOverwriteMode", "dynamic")
    .getOrCreate()
)


def rows(start: int, end: int) -> DataFrame:
    return spark.range(start, end).selectExpr("id", "sha2(string(id), 256) as digest", "id % 4 as part")


rows(0, 100_000).write.partitionBy("part").parquet(url)
rows(100_000, 120_000).write.mode("append").partitionBy("part").parquet(url)
rows(0, 400).where("part = 3").write.mode("overwrite").partitionBy("part").parquet(url)

sound = spark.read.parquet(url).where("digest = sha2(string(id), 256)")
print(json.dumps(dict(sound.groupBy("part").sum("id").collect())))
spark.stop()

"""Takes one step of a Delta table, an Iceberg table and a stream, under the URL given, and prints their sums."""

import json
import sys

from pyspark.sql import SparkSession

url, jars, step = sys.argv[1], sys.argv[2], int(sys.argv[3])
extensions = "io.delta.sql.DeltaSparkSessionExtension,org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
settings = {
    "driver.host": "127.0.0.1",
    "driver.bindAddress": "127.0.0.1",
    "ui.enabled": "false",
    "jars": jars,
    "sql.shuffle.partitions": "2",
    "databricks.delta.snapshotPartitions": "2",
    "sql.extensions": extensions,
    "sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
    "sql.catalog.ice.type": "hadoop",
    "sql.catalog.ice.warehouse": f"{url}/iceberg",
}
builder = SparkSession.builder.master("local[2]").config(map={f"spark.{key}": it for key, it in settings.items()})
spark = builder.getOrCreate()
rows = spark.range(step * 100, step * 100 + 100)

rows.write.format("delta").mode("append").save(f"{url}/delta")
spark.sql("CREATE TABLE IF NOT EXISTS ice.db.t (id bigint) USING iceberg")
rows.writeTo("ice.db.t").append()
tables = [f"delta.`{url}/delta`", "ice.db.t"]
for table in tables:
    spark.sql(f"DELETE FROM {table} WHERE id % 2 = 1")

# The sum comes from the stream's state, which each run takes up from the checkpoint.
rows.write.mode("append").parquet(f"{url}/arrivals")
total = spark.readStream.schema("id long").parquet(f"{url}/arrivals").selectExpr("sum(id) as id")
stream = total.writeStream.outputMode("complete").option("checkpointLocation", f"{url}/checkpoint")
stream.trigger(availableNow=True).format("delta").start(f"{url}/total").awaitTermination()

print(json.dumps([spark.sql(f"SELECT sum(id) FROM {it}").first()[0] for it in [*tables, f"delta.`{url}/total`"]]))
spark.stop()

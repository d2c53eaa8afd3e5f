"""A temporary HDFS and HBase cluster for a Python program. With pytest, ask for the fixture `howdah`."""

from howdah._cluster import Cluster, ClusterError

__all__ = ["Cluster", "ClusterError"]

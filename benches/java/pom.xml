<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of the stock clients, and of YCSB's generators. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>howdah</groupId>
  <artifactId>benches</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>3.4.2</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs-client</artifactId><version>3.4.2</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hbase</groupId><artifactId>hbase-client</artifactId><version>2.6.4-hadoop3</version>
    </dependency>
    <dependency>
      <groupId>site.ycsb</groupId><artifactId>core</artifactId><version>0.17.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-reload4j</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>

<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of HBase 2.5, on which the programs under ../java run again. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>howdah</groupId>
  <artifactId>hbase25</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <!-- For its store-file reader and bulk loader. It brings the client. -->
    <dependency>
      <groupId>org.apache.hbase</groupId><artifactId>hbase-server</artifactId><version>2.5.12-hadoop3</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-reload4j</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>

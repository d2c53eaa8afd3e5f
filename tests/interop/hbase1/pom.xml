<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of the HBase 1.2 client. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>howdah</groupId>
  <artifactId>interop-hbase1</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.hbase</groupId><artifactId>hbase-shaded-client</artifactId><version>1.2.6</version>
    </dependency>
    <dependency>
      <groupId>org.apache.htrace</groupId><artifactId>htrace-core</artifactId><version>3.1.0-incubating</version>
    </dependency>
  </dependencies>
</project>

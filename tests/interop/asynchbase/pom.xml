<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of asynchbase. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>howdah</groupId>
  <artifactId>asynchbase</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.hbase</groupId><artifactId>asynchbase</artifactId><version>1.8.2</version>
      <!-- ZooKeeper brings an older netty under another name. -->
      <exclusions><exclusion><groupId>org.jboss.netty</groupId><artifactId>netty</artifactId></exclusion></exclusions>
    </dependency>
  </dependencies>
</project>

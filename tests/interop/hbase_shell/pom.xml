<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of the HBase shell. Nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>howdah</groupId>
  <artifactId>hbase-shell</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.hbase</groupId><artifactId>hbase-shell</artifactId><version>2.4.17</version>
    </dependency>
    <!-- The shell reaches into IRB, so it needs the Ruby of its time. -->
    <dependency>
      <groupId>org.jruby</groupId><artifactId>jruby-complete</artifactId><version>9.2.21.0</version>
    </dependency>
  </dependencies>
</project>

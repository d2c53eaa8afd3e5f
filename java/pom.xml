<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>howdah</groupId>
  <artifactId>howdah-junit</artifactId>
  <version>0.1.0</version>
  <description>A JUnit 5 extension that starts HDFS and HBase for a test</description>
  <licenses><license><name>Apache-2.0</name></license></licenses>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>8</maven.compiler.release>
    <!-- packaging/release.py puts the binary here. -->
    <howdah.resources>${project.basedir}/target/binaries</howdah.resources>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter-api</artifactId><version>5.11.4</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <resources><resource><directory>${howdah.resources}</directory></resource></resources>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version>
        <configuration>
          <showWarnings>true</showWarnings>
          <compilerArgs><arg>-Xlint:all,-options,-classfile</arg><arg>-Werror</arg></compilerArgs>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>

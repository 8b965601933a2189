<?xml version="1.0" encoding="UTF-8"?>
<!-- A whole Neo4j with APOC, for tests only, since it is GPL. `make test-platforms` copies it to build/neo4j. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>pregel-dataflow</groupId>
  <artifactId>test-neo4j</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>5.26.30</version></dependency>
    <dependency><groupId>org.neo4j.procedure</groupId><artifactId>apoc-core</artifactId><version>5.26.12</version></dependency>
    <dependency><groupId>org.neo4j.procedure</groupId><artifactId>apoc-common</artifactId><version>5.26.12</version></dependency>
    <!-- What APOC needs and does not declare. -->
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId><version>3.4.1</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions></dependency>
    <dependency><groupId>com.fasterxml.woodstox</groupId><artifactId>woodstox-core</artifactId><version>6.6.2</version></dependency>
  </dependencies>
  <build>
    <directory>${project.basedir}/../../build/neo4j</directory>
    <defaultGoal>org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies</defaultGoal>
  </build>
</project>

<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.fuselage</groupId>
    <artifactId>fuselage-parent</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>fuselage-systemds</artifactId>
  <name>Fuselage for Apache SystemDS</name>
  <description>A Java agent that runs SystemDS's matrix instructions on Fuselage</description>

  <properties>
    <!-- The folder that the tests take SystemDS.jar and lib/ from. -->
    <systemds.home>${fuselage.root}/.tools/systemds/systemds</systemds.home>
    <skipTests>false</skipTests>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.fuselage</groupId>
      <artifactId>fuselage</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.ow2.asm</groupId>
      <artifactId>asm</artifactId>
      <version>9.9</version>
    </dependency>
    <!-- To compile against. Release 3.4.0 has the same signatures, and the tests run on it, but it comes from PyPI. -->
    <dependency>
      <groupId>org.apache.systemds</groupId>
      <artifactId>systemds</artifactId>
      <version>3.3.0</version>
      <scope>provided</scope>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- SystemDS's blocks implement an interface of it. -->
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-common</artifactId>
      <version>3.3.6</version>
      <scope>provided</scope>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.13.4</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <finalName>fuselage-systemds</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <configuration>
          <!-- SystemDS's manifest lists jars that are not needed here, and Hadoop's classes have such annotations. -->
          <compilerArgs combine.children="append">
            <arg>-Xlint:-path,-classfile</arg>
            <!-- The subpackages are internal, so their Javadoc need not be complete. -->
            <arg>-Xdoclint/package:-io.fuselage.systemds.*</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration>
          <!-- The shaded jar of an earlier build has the same name. -->
          <forceCreation>true</forceCreation>
          <archive>
            <manifestEntries>
              <Premain-Class>io.fuselage.systemds.Agent</Premain-Class>
            </manifestEntries>
          </archive>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <goals>
              <goal>shade</goal>
            </goals>
            <configuration>
              <createDependencyReducedPom>false</createDependencyReducedPom>
              <relocations>
                <relocation>
                  <pattern>org.objectweb.asm</pattern>
                  <shadedPattern>io.fuselage.systemds.asm</shadedPattern>
                </relocation>
              </relocations>
              <filters>
                <filter>
                  <artifact>*:*</artifact>
                  <excludes>
                    <exclude>module-info.class</exclude>
                  </excludes>
                </filter>
              </filters>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- The tests start SystemDS with the finished jar, so they run after it is made. -->
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <executions>
          <execution>
            <id>default-test</id>
            <phase>integration-test</phase>
          </execution>
        </executions>
        <configuration>
          <systemPropertyVariables>
            <systemds.home>${systemds.home}</systemds.home>
            <systemds.agent>${project.build.directory}/${project.build.finalName}.jar</systemds.agent>
            <systemds.scripts>${project.basedir}/src/test/dml</systemds.scripts>
          </systemPropertyVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- With the dependencies of its Python API, of which py4j is one. -->
    <profile>
      <id>fetch-systemds</id>
      <activation>
        <file>
          <missing>${basedir}/../../.tools/systemds/py4j</missing>
        </file>
      </activation>
      <build>
        <plugins>
          <plugin>
            <groupId>org.codehaus.mojo</groupId>
            <artifactId>exec-maven-plugin</artifactId>
            <executions>
              <execution>
                <phase>pre-integration-test</phase>
                <goals>
                  <goal>exec</goal>
                </goals>
                <configuration>
                  <skip>${skipTests}</skip>
                  <executable>python3</executable>
                  <workingDirectory>${fuselage.root}</workingDirectory>
                  <commandlineArgs>-m pip install --quiet --disable-pip-version-check --no-warn-conflicts --no-compile --only-binary :all: --no-deps --upgrade --target .tools/systemds --requirement "${project.basedir}/src/test/requirements.txt"</commandlineArgs>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>

<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.fuselage</groupId>
    <artifactId>fuselage-parent</artifactId>
    <version>0.1.0</version>
  </parent>

  <artifactId>fuselage</artifactId>
  <name>Fuselage</name>
  <description>A JIT compiler for fused matrix operators, on NVIDIA GPUs and the CPU</description>

  <properties>
    <!-- Cargo's profile, and the folder that Cargo builds it in. -->
    <fuselage.profile>release</fuselage.profile>
    <fuselage.profileFolder>${fuselage.profile}</fuselage.profileFolder>
    <fuselage.targets>-p fuselage-jni</fuselage.targets>
    <fuselage.jvmLog>${project.build.directory}/test-jvm.log</fuselage.jvmLog>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <version>5.13.4</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource>
        <directory>${fuselage.root}/target/${fuselage.profileFolder}</directory>
        <includes>
          <include>libfuselage_jni.so</include>
        </includes>
        <targetPath>io/fuselage/native/linux-${os.arch}</targetPath>
      </resource>
    </resources>

    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>exec-maven-plugin</artifactId>
        <executions>
          <execution>
            <id>cargo</id>
            <phase>generate-resources</phase>
            <goals>
              <goal>exec</goal>
            </goals>
            <configuration>
              <executable>cargo</executable>
              <workingDirectory>${fuselage.root}</workingDirectory>
              <commandlineArgs>build --locked ${fuselage.targets} --profile ${fuselage.profile} --target-dir target</commandlineArgs>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <configuration>
          <!-- The library of another profile may be the newer file. -->
          <overwrite>true</overwrite>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- The tests read the log, and fail on the JNI checker's warnings. -->
          <argLine>-Xcheck:jni -XX:+UnlockDiagnosticVMOptions -XX:+LogVMOutput "-XX:LogFile=${fuselage.jvmLog}"</argLine>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration>
          <archive>
            <manifestEntries>
              <Automatic-Module-Name>io.fuselage</Automatic-Module-Name>
            </manifestEntries>
          </archive>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>dev</id>
      <activation>
        <property>
          <name>fuselage.profile</name>
          <value>dev</value>
        </property>
      </activation>
      <properties>
        <fuselage.profileFolder>debug</fuselage.profileFolder>
      </properties>
    </profile>
  </profiles>
</project>

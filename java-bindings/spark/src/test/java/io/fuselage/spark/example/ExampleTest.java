package io.fuselage.spark.example;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.spi.ToolProvider;
import org.apache.spark.launcher.JavaModuleOptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The example, through the class that the {@code spark-submit} script starts. */
class ExampleTest {
    /**
     * One feature, which is 0 or 1. One row in four is positive among the first, and three in four among the second.
     * Without the penalty the weight would be log 9.
     */
    private static final String ROWS = "1 1:0\n-1 1:0\n-1 1:0\n-1 1:0\n1 1:1\n1 1:1\n1 1:1\n-1 1:1\n";

    @Test
    void itReachesTheLeastLoss(@TempDir Path folder) throws IOException, InterruptedException {
        String jar = folder.resolve("example.jar").toString();
        assertEquals(0, ToolProvider.findFirst("jar").orElseThrow()
                .run(System.out, System.err, "cf", jar, "-C", "target/classes", "io"));
        ProcessBuilder submit = new ProcessBuilder(ProcessHandle.current().info().command().orElseThrow());
        submit.command().addAll(List.of(JavaModuleOptions.defaultModuleOptionArray()));
        submit.command().addAll(List.of("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
                "-cp", System.getProperty("java.class.path"), "org.apache.spark.deploy.SparkSubmit",
                "--master", "local[2]", "--conf", "spark.ui.enabled=false",
                "--class", LogisticRegression.class.getName(),
                jar, Files.writeString(folder.resolve("rows.svm"), ROWS).toString()));
        Path log = folder.resolve("output");
        submit.directory(folder.toFile()).redirectErrorStream(true).redirectOutput(log.toFile());
        Process process = submit.start();
        try {
            assertTrue(process.waitFor(10, TimeUnit.MINUTES));
        } finally {
            process.destroyForcibly();
        }
        String output = Files.readString(log);
        Matcher line = Pattern.compile("loss (\\S+), right in 6 of 8 rows").matcher(output);
        assertTrue(process.exitValue() == 0 && line.find(), output);
        double entropy = -(Math.log(0.25) + 3 * Math.log(0.75)) / 4;
        double penalty = LogisticRegression.PENALTY / 2 * Math.pow(Math.log(9), 2);
        assertEquals(entropy + penalty, Double.parseDouble(line.group(1)), 1e-6);
    }
}

package io.fuselage.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import io.fuselage.Engine;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.spi.ToolProvider;
import java.util.stream.Stream;
import org.apache.spark.sql.SparkSession;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Compiles and runs the Java in {@code docs/}. It is in this module, which has all that the pages use. */
class ManualTest {
    private static final Pattern BLOCK = Pattern.compile("```java\n(?:import .*\n)*((?s:.*?))```");

    /** The fields are the values that the pages take for granted. */
    private static final String SURROUNDINGS = """
            import io.fuselage.*;
            import io.fuselage.spark.*;
            import io.fuselage.spark.ml.*;
            import java.util.*;
            import org.apache.spark.ml.feature.VectorAssembler;
            import org.apache.spark.ml.linalg.Vector;
            import org.apache.spark.sql.*;

            public class Example {
                int cols = 1, steps = 3;
                Matrix x, y, b;
                Program step;
                Dataset<Row> data;
                Frame frame;
                Engine engine;

                public Example(Engine shared, SparkSession spark) {
                    engine = shared;
                    x = engine.zeros(3, 1, Storage.F64);
                    y = engine.zeros(2, 1, Storage.F64);
                    b = engine.zeros(200 * 200, 1, Storage.F64);
                    step = engine.compile("w = w - rate * t(X) %*% (X %*% w - 1)");
                    data = new VectorAssembler().setInputCols(Collections.nCopies(20, "id").toArray(String[]::new))
                            .setOutputCol("features").transform(spark.range(16).selectExpr("id", "id % 2 AS label"));
                    try (Frame whole = Frame.of(data).matrix("X", "features").build()) {
                        frame = whole;
                        EXAMPLES
                    }
                }
            }
            """;

    @Test
    void everyExampleRuns(@TempDir Path folder) throws IOException, ReflectiveOperationException {
        List<String> examples = examples();
        assertFalse(examples.isEmpty());
        // An example's variables may have the names of the fields, so each has a scope of its own.
        String scopes = "{\n" + String.join("}\n{\n", examples) + "}";
        Path scores = folder.resolve("scores");
        Path source = Files.writeString(folder.resolve("Example.java"),
                SURROUNDINGS.replace("EXAMPLES", scopes.replace("\"scores\"", "\"" + scores + "\"")));
        assertEquals(0, ToolProvider.findFirst("javac").orElseThrow().run(System.out, System.err,
                "-proc:none", "-cp", System.getProperty("java.class.path"), source.toString()));

        try (URLClassLoader loader = new URLClassLoader(new URL[] {folder.toUri().toURL()});
                Engine engine = Engine.open();
                SparkSession spark = SparkSession.builder().master("local[1]").config("spark.ui.enabled", false)
                        .config("spark.sql.warehouse.dir", folder.resolve("warehouse").toString()).getOrCreate()) {
            loader.loadClass("Example").getConstructors()[0].newInstance(engine, spark);
            assertEquals(16, spark.read().parquet(scores.toString()).filter("p = 0.5").count());
        }
    }

    private static List<String> examples() throws IOException {
        List<String> examples = new ArrayList<>();
        try (Stream<Path> pages = Files.list(Path.of("../../docs"))) {
            for (Path page : pages.sorted().toList()) {
                BLOCK.matcher(Files.readString(page)).results().forEach(block -> examples.add(block.group(1)));
            }
        }
        return examples;
    }
}

package io.fuselage.spark;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.spark.sql.SparkSession;

/** Two executor JVMs, each with one core and one GPU that no machine has, so that they fall back to the CPU. */
final class LocalCluster {
    /** A partition of forty rows has several blocks. */
    static final String BLOCK_SIZE = "600b";

    private LocalCluster() {}

    static SparkSession start(Path folder) throws IOException {
        // Workers start executors from a release's folder. The test's class path has all that its jars would.
        Path home = Path.of(System.getenv("SPARK_HOME"));
        Files.createDirectories(home.resolve("jars"));
        Path discovery = Files.writeString(folder.resolve("find-gpu"), """
                #!/bin/sh
                if mkdir "$0.taken" 2> /dev/null; then gpu=41; else gpu=42; fi
                echo '{"name": "gpu", "addresses": ["'$gpu'"]}'
                """);
        if (!discovery.toFile().setExecutable(true)) {
            throw new IOException("cannot make " + discovery + " executable");
        }
        return SparkSession.builder()
                .master("local-cluster[2,1,1024]")
                .config("spark.ui.enabled", false)
                // The master and the workers serve status pages whatever the settings, on loopback.
                .config("spark.ui.killEnabled", false)
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.executor.extraClassPath", System.getProperty("java.class.path"))
                .config("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
                .config("spark.worker.resource.gpu.amount", 1)
                .config("spark.worker.resource.gpu.discoveryScript", discovery.toString())
                .config("spark.executor.resource.gpu.amount", 1)
                .config("spark.task.resource.gpu.amount", 1)
                .config("spark.scheduler.minRegisteredResourcesRatio", 1)
                .config("spark.cores.max", 2)
                .config("spark.locality.wait", "60s")
                // The stricter of the two serializers. The example's test has the other.
                .config("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
                .config("spark.sql.warehouse.dir", folder.resolve("warehouse").toString())
                .config("spark.fuselage.blockSize", BLOCK_SIZE)
                .getOrCreate();
    }
}

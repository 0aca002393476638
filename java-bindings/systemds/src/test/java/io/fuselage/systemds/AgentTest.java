package io.fuselage.systemds;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** What the agent takes, moves and says. */
@Timeout(600)
class AgentTest {
    private static final String CUT = Run.CUT;
    private static final String SMALL = "X = rand(rows=50, cols=4, min=1, max=1.5, seed=1)" + CUT
            + "print('= ' + (sum(exp(X) * X + 1) > 200))";

    @TempDir
    Path folder;

    @Test
    void aLoopMovesItsInputOnceAndOnlyNumbersBack() throws Exception {
        String loop = script("X = rand(rows=1000, cols=20, seed=1)" + CUT + """
                v = rowSums(X)
                for (i in 1:30) {
                  v = X %*% (t(X) %*% v) + i
                  v = v / max(v)
                }
                print('= ' + max(v))
                """);
        String pooling = script("X = rand(rows=8, cols=16, seed=1)" + CUT + """
                P = max_pool(X, stride=[1,1], padding=[0,0], input_shape=[8,1,4,4], pool_size=[2,2])
                print('= ' + ncol(P) + ' ' + (sum(P >= 0) == 72))
                """);
        String convolution = script("X = matrix(seq(1, 128), rows=8, cols=16); F = X[1:2, 1:4]" + CUT + """
                C = conv2d(X, F, stride=[1,1], padding=[0,0], input_shape=[8,1,4,4], filter_shape=[2,1,2,2])
                print('= ' + sum(sign(C) + 1))
                """);
        String mistake = script("X = rand(rows=4, cols=3); n = as.integer(sum(X > -1))" + CUT
                + "print(sum(cumsum(X %*% rand(rows=n, cols=2))))");
        List<String> scripts = List.of(loop, convolution + Run.withCodegen(folder), script(SMALL), mistake,
                pooling + Run.withCodegen(folder));
        List<Run.Output> outputs = new Run(folder, scripts, Run.AGENT, Run.FORCE, Run.DEVICE, "-Dfuselage.sync",
                "-Xcheck:jni").outputs();

        Run.Output looped = outputs.get(0).succeeded();
        assertEquals(List.of("= 1.0"), looped.results());
        assertEquals(1000 * 20 * Double.BYTES, looped.count("# up"));
        assertEquals(31 * Double.BYTES, looped.count("# down"));
        assertTrue(looped.count("for # plans") < 10, looped.text());
        assertEquals(0, looped.count("memory: # bytes"));

        Run.Output convolved = outputs.get(1).succeeded();
        assertEquals(List.of("= 288.0"), convolved.results());
        assertEquals(1, convolved.count("run, # left"));
        assertEquals(1, convolved.count("left # instructions: a convolution"));

        Run.Output fused = outputs.get(2).succeeded();
        assertTrue(fused.text().contains("Fuselage fused operators: 1 run, 0 left\n"), fused.text());
        assertEquals(1, fused.count("for # plans"));
        assertFalse(fused.text().contains("Codegen"), fused.text());

        assertTrue(outputs.get(3).text().contains(Batch.FAILED) && !outputs.get(3).text().contains("ShapeException"),
                outputs.get(3).text());

        assertEquals(List.of("= 9 TRUE"), outputs.get(4).succeeded().results());
        assertEquals(1, outputs.get(4).count("left # operators or blocks unfused"));
    }

    /** Each loop is the core of one of SystemDS's algorithms: glm, multiLogReg, l2svm and kmeans. */
    @Test
    void anIterationOfTheUsualAlgorithmsIsOneLaunch() throws Exception {
        String inputs = "X = rand(rows=1000, cols=20, seed=1); P = rand(rows=1000, cols=4, seed=2); w = rowSums(P)\n"
                + "v = rand(rows=20, cols=1, seed=3); V = rand(rows=20, cols=4, seed=4); y = X %*% v; c = colSums(P)";
        List<String> bodies = List.of("v = t(X) %*% (w * (X %*% v))",
                "Q = P * (X %*% V); V = t(X) %*% (Q - P * rowSums(Q))",
                "out = max(1 - w * (y + i * w), 0); print(sum(out * w * y) + sum(y ^ 2 * (out > 0)))",
                "D = -2 * (X %*% V) + c; M = D <= rowMins(D); M = M / rowSums(M); c = colSums(M); V = t(X) %*% M");
        List<String> scripts = new ArrayList<>();
        for (String body : bodies) {
            for (int turns : List.of(2, 7)) {
                scripts.add(script(inputs + CUT + "for (i in 1:" + turns + ") {\n" + body + "\n}\n"
                        + "print(max(v) + max(V) + max(c))"));
            }
        }
        List<Run.Output> outputs = new Run(folder, scripts, Run.AGENT, Run.FORCE, Run.DEVICE).outputs();
        for (int at = 0; at < bodies.size(); at++) {
            Run.Output few = outputs.get(2 * at).succeeded();
            Run.Output many = outputs.get(2 * at + 1).succeeded();
            assertEquals(5, many.count("launches: #") - few.count("launches: #"), bodies.get(at) + many.text());
            assertEquals(few.count("# up"), many.count("# up"), bodies.get(at));
        }
    }

    /** The distances would take 3.2 MB. */
    @Test
    void kmeansStoresNoDistances() throws Exception {
        String kmeans = script("X = rand(rows=4000, cols=2, seed=1)" + CUT + """
                [C, Y] = kmeans(X=X, k=100, runs=1, eps=0.5, avg_sample_size_per_centroid=4, seed=3)
                print('= ' + round(1e6 * sum(C)) + ' ' + sum(Y))
                """);
        Run plain = new Run(folder, List.of(kmeans));
        Run.Output output = new Run(folder, List.of(kmeans), Run.AGENT, Run.FORCE, "-Dfuselage.device=cpu",
                "-Dfuselage.memoryLimit=3m").outputs().get(0).succeeded();
        assertEquals(plain.outputs().get(0).succeeded().results(), output.results());
        assertFalse(output.text().contains("Fuselage left"), output.text());
    }

    @Test
    void errorsAndTransfersNameTheirLines() throws Exception {
        String start = "X = round(rand(rows=3, cols=3, min=1, max=9, seed=1)); n = as.integer(sum(X > 0))" + CUT;
        List<String> mistakes = List.of("R = inv(X * 0) + 1", "R = X[2:n, ] + 1", "R = table(X[, 1] - n, X[, 2]) + 1",
                "R = cholesky(-t(X) %*% X) + 1");
        List<String> scripts = new ArrayList<>();
        for (String mistake : mistakes) {
            scripts.add(script(start + mistake + CUT + "print(sum(R))"));
        }
        Run plain = new Run(folder, scripts);
        scripts = new ArrayList<>(scripts);
        scripts.add(script(start + "Y = X * 2\nprint(median(Y[, 1]))"));
        List<Run.Output> outputs = new Run(folder, scripts, Run.AGENT, Run.FORCE, Run.DEVICE).outputs();
        List<Run.Output> wanted = plain.outputs();
        for (int at = 0; at < mistakes.size(); at++) {
            String text = outputs.get(at).text();
            assertTrue(text.matches("(?s).*" + Batch.FAILED + "[^\n]*between lines 3 and 3.*"), text);
            assertEquals(rootCause(wanted.get(at)), rootCause(outputs.get(at)));
            assertFalse(text.contains("falls back"), text);
        }
        String moved = outputs.get(mistakes.size()).succeeded().text();
        assertTrue(moved.contains("Fuselage uploaded 1 for round at line 1"), moved);
        assertTrue(moved.contains("Fuselage downloaded 1 for qsort at line 4"), moved);
    }

    /** The script waits, so that the look-ahead has time to pass it. */
    @Test
    void laterWorkIsForeseenAndBatchesStayOnTheDevice() throws Exception {
        String batches = script("""
                X = rand(rows=2048, cols=1024, seed=1); began = time()
                while (time() < began + 3e9) {}
                f = function(Matrix[Double] A) return (Double s) {
                  if (max(abs(A) * 2 + 1) > 0) s = max(A * 3) else s = min(A * 4)
                }
                total = f(matrix(3, rows=3000, cols=2400))
                for (i in 0:11) {
                  first = i %% 4 * 512
                  total = total + as.double(max(abs(X[(first + 1):(first + 512), ] * 2) + 1) > 2)
                }
                print('= ' + total)
                """);
        Run.Output output =
                new Run(folder, List.of(batches), Run.AGENT, "-Dfuselage.device=cpu").outputs().get(0).succeeded();
        assertEquals(List.of("= 21.0"), output.results());
        assertTrue(output.count("# were foreseen") >= 2, output.text());
        // The first batch is uploaded alone, and then all of X.
        assertEquals(2, output.count("matrices moved: # up"), output.text());
    }

    /** SystemDS sums Inf and -Inf to whichever comes last. */
    @Test
    void aCheckStopsAtADifferenceAndNamesBothValues() throws Exception {
        String infinities = script("X = matrix('1 -1', rows=2, cols=1) / 0" + CUT + "print(sum(X))");
        String text = new Run(folder, List.of(infinities, script(TransparencyTest.CENTRED_SPARSE_PRODUCT)), Run.AGENT,
                Run.FORCE, "-Dfuselage.device=cpu", Run.CHECK, "-Dfuselage.regroup=checked").text(0);
        assertTrue(text.contains("Fuselage has NaN in row 1, column 1, and SystemDS has -Infinity"), text);
        // The digits that regrouping loses are a difference too.
        assertTrue(text.contains("check of ba+* failed"), text);
    }

    /** Each instruction fits the device, but their group does not. */
    @Test
    void aGroupThatIsTooLargeRunsOneInstructionAtATime() throws Exception {
        String wide = script("X = matrix(1, rows=300, cols=100); A = X * 2; B = X * 3; C = X * 4; D = X * 5" + CUT
                + "print('= ' + max(A * B + C * D + X))");
        Run.Output output = new Run(folder, List.of(wide), Run.AGENT, Run.FORCE, Run.DEVICE,
                "-Dfuselage.memoryLimit=1m").outputs().get(0).succeeded();
        assertEquals(List.of("= 27.0"), output.results());
        assertTrue(output.text().contains("too large for the device's memory"), output.text());
        assertTrue(output.count("# plain") >= 4, output.text());
    }

    @Test
    void valuesSurviveAFullDevice() throws Exception {
        String crowd = script("""
                X = matrix(seq(1, 20000), rows=200, cols=100)
                all = list()
                for (i in 1:20)
                  all = append(all, X + i)
                total = 0
                for (i in 1:20)
                  total = total + max(as.matrix(all[i]))
                print('= ' + total)
                print('= ' + sum(cumsum(matrix(2, rows=1000, cols=1000)) == 2000))
                """);
        Run.Output output = new Run(folder, List.of(crowd), Run.AGENT, Run.FORCE, Run.DEVICE,
                "-Dfuselage.memoryLimit=2m").outputs().get(0).succeeded();
        assertEquals(List.of("= 1000.0", "= 400210.0"), output.results());
        assertTrue(output.count("# evictions") > 0, output.text());
        assertTrue(output.text().contains("too large for the device's memory"), output.text());
    }

    @Test
    void unforcedOnlyLargeWorkIsTaken() throws Exception {
        String large = script("X = matrix(3, rows=3000, cols=2400)" + CUT + "print('= ' + max(abs(X) * 2 + 1))");
        String least = script("X = rand(rows=500, cols=400, min=2, max=3)" + CUT
                + "print('= ' + (min(X * X + 1) > 4))");
        List<String> scripts = List.of(script(SMALL), script(SMALL) + Run.withCodegen(folder), least, large);
        List<Run.Output> outputs = new Run(folder, scripts, Run.AGENT, "-Dfuselage.device=cpu").outputs();
        for (Run.Output small : outputs.subList(0, 3)) {
            assertEquals(List.of("= TRUE"), small.succeeded().results());
            assertTrue(small.text().contains("Fuselage device: not needed"), small.text());
        }
        assertEquals(0, outputs.get(0).count("run, # left"));
        assertEquals(1, outputs.get(1).count("run, # left"));
        assertEquals(1, outputs.get(2).count("run, # left"));

        assertEquals(List.of("= 7.0"), outputs.get(3).succeeded().results());
        assertEquals(1, outputs.get(3).count("fused operators: # run"));
    }

    /** Each new width would be a compile on a GPU. */
    @Test
    void aLoopOverEverNewWidthsStopsCompiling() throws Exception {
        String widening = script("X = matrix(3, rows=3000, cols=2400)" + CUT + "total = max(abs(X) * 2 + 1)" + CUT + """
                for (i in 1:12) {
                  W = matrix(i, rows=2000, cols=100 + i)
                  total = total + max(abs(W) * 2 + 1)
                }
                print('= ' + total)
                """);
        Run.Output output =
                new Run(folder, List.of(widening), Run.AGENT, "-Dfuselage.device=cpu").outputs().get(0).succeeded();
        assertEquals(List.of("= 175.0"), output.results());
        assertEquals(4 * 5, output.count("left # instructions: cheaper"), output.text());
    }

    @Test
    void anotherVersionIsNamedOnceAndLeftAlone() throws Exception {
        Path other = Files.createDirectories(folder.resolve("META-INF/maven/org.apache.systemds/systemds"));
        Files.writeString(other.resolve("pom.properties"), "version=9.1.0");
        String text = new Run(folder, List.of(script(SMALL)), Run.AGENT, Run.FORCE).text(0);
        List<String> said = text.lines().filter(line -> line.contains("Fuselage")).toList();
        assertEquals(1, said.size(), text);
        assertTrue(said.get(0).contains("9.1.0") && text.contains("= TRUE"), text);
        assertFalse(text.contains("Codegen"), text);
    }

    @Test
    void theExampleOfTheManualTrainsItsModels() throws Exception {
        Path script = Path.of("../../benchmarks/systemds.dml").toAbsolutePath();
        String text = new Run(folder, List.of(script + "\n-nvargs\nrows=200\ncols=4"), Run.AGENT).text(0);
        assertEquals(10, text.lines().filter(line -> line.startsWith("trained ")).count(), text);
    }

    @Test
    void aWrongSettingIsNamed() throws Exception {
        for (String setting : List.of("force=yes", "device=tpu", "memoryLimit=-1", "regroup=true")) {
            String text = new Run(folder, List.of(), Run.AGENT, "-Dfuselage." + setting).text(2);
            assertTrue(text.contains("-Dfuselage." + setting.split("=")[0] + " must be"), text);
        }
    }

    /** The line after the one that reports a failure. */
    private static String rootCause(Run.Output output) {
        return output.text().lines().dropWhile(line -> !line.startsWith(Batch.FAILED)).skip(1).findFirst()
                .orElseThrow();
    }

    private String script(String text) throws IOException {
        return Run.script(folder, text);
    }
}

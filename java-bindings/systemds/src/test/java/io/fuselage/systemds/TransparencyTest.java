package io.fuselage.systemds;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Adding the agent changes no result, however SystemDS is started. */
@Timeout(600)
class TransparencyTest {
    /** One column has a large mean, so {@code A %*% W - m %*% W} would lose nine digits. */
    static final String CENTRED_SPARSE_PRODUCT = """
            A = rand(rows=2000, cols=200, sparsity=0.005, seed=1); A[, 1] = 1e9 + seq(1, 2000) %% 2
            m = matrix(0, rows=1, cols=200); m[1, 1] = 1e9 + 0.5; m[1, 2:200] = colMeans(A[, 2:200])
            W = matrix(0, rows=200, cols=16); W[1, ] = matrix(0.7, rows=1, cols=16); W = W + 1e-30
            """ + Run.CUT + "R = (A - m) %*% W" + Run.CUT + "print('= error ' + (max(abs(abs(R) - 0.35)) < 1e-15))";

    @TempDir
    Path folder;

    /** {@code cov} has the instruction type of a product, and SystemDS's generated class for G throws. */
    @Test
    void largeScriptsRunWithOnlyTheAgent() throws Exception {
        List<String> scripts = List.of(
                Run.script(folder, "x = seq(1, 200000); y = 6 * x" + Run.CUT + "print('= ' + round(cov(x, y)))"),
                Run.script(folder, "W = round(rand(rows=1500, cols=1500, min=1, max=9, seed=1))\n"
                        + "Y = cbind(seq(1, 1500), seq(1, 1500) %% 7)" + Run.CUT + "G = Y * rowSums(W) - W %*% Y"
                        + Run.CUT + "print('= ' + sum(abs(G)))"));
        List<Run.Output> wanted = new Run(folder, scripts).outputs();
        assertEquals(List.of("= 2.00001E10"), wanted.get(0).results());
        for (Run run : List.of(new Run(folder, scripts, Run.AGENT), new Run(folder, scripts, Run.AGENT, Run.FORCE))) {
            List<Run.Output> got = run.outputs();
            for (int at = 0; at < scripts.size(); at++) {
                assertEquals(wanted.get(at).succeeded().results(), got.get(at).succeeded().results());
                assertFalse(got.get(at).text().matches("(?s).*(Codegen|falls back).*"), got.get(at).text());
            }
        }
    }

    @Test
    void sumsMeansAndVariancesAreAsAccurateAsSystemDss() throws Exception {
        String sums = Run.script(folder, "x = matrix('1e16 1 1 1 1 -1e16', rows=6, cols=1); X = cbind(x, x)\n"
                + "T = t(X); C = matrix(0.7, rows=1000, cols=3); D = t(C); far = 1e9 + seq(1, 3)" + Run.CUT + """
                print('= sums ' + sum(x) + ' ' + max(colSums(X)) + ' ' + min(rowSums(T)) + ' ' + sum(X * 2))
                print('= means ' + mean(C) + ' ' + max(colMeans(C)) + ' ' + min(rowMeans(D)))
                print('= variances ' + var(C) + ' ' + max(colVars(C)) + ' ' + max(rowVars(D)) + ' ' + var(far))
                print('= squares ' + sum(rbind(as.matrix(1e8), matrix(C / 0.7, rows=3000, cols=1)) ^ 2))
                """);
        String scaling = Run.script(folder, "X = cbind(rand(rows=1000, cols=2, seed=1), matrix(0.7, rows=1000, cols=1))"
                + Run.CUT + """
                [Y, centre, spread] = scale(X, TRUE, TRUE)
                [reduced, components, centre, spread] = pca(X=X, K=2)
                print('= constant ' + max(abs(Y[, 3])) + ' ' + max(abs(components[3, ])))
                """);
        List<String> scripts = List.of(sums, scaling, Run.script(folder, CENTRED_SPARSE_PRODUCT));
        for (Run run : List.of(new Run(folder, scripts, Run.AGENT, Run.FORCE, Run.DEVICE),
                new Run(folder, scripts, Run.AGENT, Run.FORCE, Run.DEVICE, Run.CHECK))) {
            List<Run.Output> outputs = run.outputs();
            assertEquals(List.of("= means 0.7 0.7 0.7", "= squares 1.0000000000003E16", "= sums 4.0 4.0 4.0 16.0",
                    "= variances 0.0 0.0 0.0 1.0"), outputs.get(0).succeeded().results());
            assertEquals(List.of("= constant 0.0 0.0"), outputs.get(1).succeeded().results());
            assertEquals(List.of("= error TRUE"), outputs.get(2).succeeded().results());
        }
    }

    /** The class path is that of SystemDS's Python API, which has neither Janino nor JCuda. */
    @Test
    void anEmbeddingProgramSeesItsChangesAndSurvivesFailures() throws Exception {
        List<String> wanted = List.of("= after an error 24", "= bound 12", "= fallback 7", "= fallback again 7",
                "= large 2100000", "= set 16", "= written 24");
        String unforced = Run.embedded(folder, Scoring.class, Run.AGENT).text(0);
        assertEquals(wanted, new Run.Output(unforced).results(), unforced);

        String forced = Run.embedded(folder, Scoring.class, Run.AGENT, Run.FORCE, Run.DEVICE).text(0);
        assertEquals(wanted, new Run.Output(forced).results(), forced);
        List<String> notes = forced.lines().filter(line -> line.startsWith("Fuselage")).toList();
        assertEquals(1, notes.size(), forced);
        assertTrue(notes.get(0).contains("falls back") && notes.get(0).contains("no indices"), forced);
    }

    @Test
    void thePythonApiRunsWithTheAgentInItsOptions() throws Exception {
        String program = """
                import numpy
                from systemds.context import SystemDSContext
                with SystemDSContext(capture_statistics=True) as context:
                    large = context.from_py(numpy.full((2100, 1000), (numpy.e - 1) / 2))
                    print("= sum", round((large * 2 + 1).log().sum().compute()))
                    print(context.take_stats())
                    small = context.from_py(numpy.array([[1.0, 2.0], [3.0, 4.0]]))
                    print("= matrix", (small * 2).t().compute().tolist())
                """;
        List<String> wanted = List.of("= matrix [[2.0, 6.0], [4.0, 8.0]]", "= sum 2100000");
        Run.Output unforced = new Run.Output(Run.python(folder, program, Run.AGENT).text(0));
        assertEquals(wanted, unforced.results(), unforced.text());
        assertTrue(unforced.text().contains("Fuselage device"), unforced.text());

        Run.Output forced = new Run.Output(Run.python(folder, program, Run.AGENT, Run.FORCE, Run.DEVICE).text(0));
        assertEquals(wanted, forced.results(), forced.text());
        assertEquals(1, forced.count("fused operators: # run"), forced.text());
    }

    @Test
    void aParameterServerMayChangeMatricesInPlace() throws Exception {
        List<String> script = List.of(Run.script(folder, """
                gradients = function(list[unknown] model, list[unknown] hyperparams, matrix[double] features,
                    matrix[double] labels) return (list[unknown] gradients) {
                  gradients = list(t(features) %*% (features %*% as.matrix(model[1]) - labels))
                }
                step = function(list[unknown] model, list[unknown] hyperparams, list[unknown] gradients)
                    return (list[unknown] next) {
                  next = list(as.matrix(model[1]) - as.matrix(gradients[1]) / 1024)
                }
                X = matrix(seq(1, 32) %% 5, rows=16, cols=2); w = seq(1, 2) * 2; y = X %*% w + 1
                """ + Run.CUT + """
                trained = paramserv(model=list(w), features=X, labels=y, upd=".defaultNS::gradients",
                    agg=".defaultNS::step", mode="LOCAL", utype="BSP", freq="EPOCH", epochs=2, batchsize=4, k=2,
                    hyperparams=list(1), modelAvg=TRUE)
                """ + Run.CUT + "print('= ' + round(1e6 * (sum(as.matrix(trained[1]) ^ 2) + sum(w))))"));
        Run.Output wanted = new Run(folder, script).outputs().get(0).succeeded();
        Run.Output got = new Run(folder, script, Run.AGENT, Run.FORCE, Run.DEVICE).outputs().get(0).succeeded();
        assertEquals(1, wanted.results().size());
        assertEquals(wanted.results(), got.results());
        assertTrue(got.text().contains("inside a parameter server"), got.text());
    }
}

package io.fuselage.systemds;

import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Whole scripts, with all their work forced onto Fuselage. */
@Timeout(900)
class ScriptsTest {
    private static final String MORE_SCRIPTS = "FUSELAGE_TEST_DML";
    private static final String FULL = "FUSELAGE_TEST_FULL";
    private static final String PRINT_RESULT = Run.CUT + """
            F = replace(target=replace(target=R, pattern=NaN, replacement=-7), pattern=Inf, replacement=9)
            print("= cells " + sum(F * matrix(seq(1, length(R)), rows=nrow(R), cols=ncol(R))))
            """;

    @TempDir
    Path folder;

    /** A check reads every value on the host, so only a run without it shows that values may stay away. */
    @Test
    void ourScriptsPassTheCheckAndPrintWhatSystemDsPrints() throws Exception {
        List<String> scripts = Run.scriptsIn(System.getProperty("systemds.scripts"));
        String codegen = Run.withCodegen(folder);
        List<Run.Output> wanted = new Run(folder, scripts).outputs();
        for (List<String> runs : List.of(scripts, scripts.stream().map(script -> script + codegen).toList())) {
            Run checked = new Run(folder, runs, Run.AGENT, Run.FORCE, Run.DEVICE, Run.CHECK);
            assertSameResults(runs, wanted, new Run(folder, runs, Run.AGENT, Run.FORCE, Run.DEVICE).outputs());
            assertChecked(checked.outputs());
        }
    }

    @Test
    void builtInFunctionsGiveWhatTheyGiveWithoutTheAgent() throws Exception {
        Path source = Path.of(System.getProperty("systemds.scripts"), "builtins");
        boolean all = "1".equals(System.getenv(FULL));
        List<String> cases = Files.readAllLines(source.resolve("cases.txt")).stream()
                .takeWhile(line -> all || !line.isEmpty()).filter(line -> line.matches("[^#].*")).toList();
        List<String> scripts = new ArrayList<>();
        for (String line : cases) {
            scripts.add(Run.script(folder, Files.readString(source.resolve("inputs.dml")) + line + PRINT_RESULT));
        }
        Run forced = new Run(folder, scripts, Run.AGENT, Run.FORCE, Run.DEVICE);
        List<Run.Output> wanted = new Run(folder, scripts).outputs();
        assertSameResults(cases, wanted, forced.outputs());
        Run unforced = new Run(folder, scripts, Run.AGENT);
        assertSameResults(cases, wanted,
                new Run(folder, scripts, Run.AGENT, Run.FORCE, Run.DEVICE, Run.CHECK).outputs());
        assertSameResults(cases, wanted, unforced.outputs());
    }

    @Test
    void builtInLoopsMoveNoMatrix() throws Exception {
        Path source = Path.of(System.getProperty("systemds.scripts"), "builtins");
        List<String> cases = Stream.of(Files.readString(source.resolve("loops.txt")).split("\n\n")).skip(1).toList();
        List<String> shorter = new ArrayList<>();
        List<String> longer = new ArrayList<>();
        for (String text : cases) {
            String inputs = Files.readString(source.resolve("inputs.dml"));
            shorter.add(Run.script(folder, inputs + "n = 1;\n" + text + PRINT_RESULT));
            longer.add(Run.script(folder, inputs + "n = 3;\n" + text + PRINT_RESULT));
        }
        Run forced = new Run(folder, longer, Run.AGENT, Run.FORCE, Run.DEVICE);
        List<Run.Output> few = new Run(folder, shorter, Run.AGENT, Run.FORCE, Run.DEVICE).outputs();
        List<Run.Output> wanted = new Run(folder, longer).outputs();
        List<Run.Output> many = forced.outputs();
        assertSameResults(cases, wanted, many);
        for (int at = 0; at < cases.size(); at++) {
            assertEquals(few.get(at).succeeded().count("matrices moved: # up"),
                    many.get(at).count("matrices moved: # up"), many.get(at).text());
            assertEquals(0, many.get(at).count("matrices moved: \\d+ up, # down"), many.get(at).text());
        }
    }

    @Test
    void randomChainsGiveWhatTheyGiveWithoutTheAgent() throws Exception {
        List<String> texts = IntStream.range(0, "1".equals(System.getenv(FULL)) ? 100 : 8)
                .mapToObj(seed -> RandomScripts.script(seed, 10)).toList();
        List<String> scripts = new ArrayList<>();
        for (String text : texts) {
            scripts.add(Run.script(folder, text));
        }
        Run forced = new Run(folder, scripts, Run.AGENT, Run.FORCE, Run.DEVICE);
        assertSameResults(texts, new Run(folder, scripts).outputs(), forced.outputs());
    }

    @Test
    void furtherScriptsPassTheCheck() throws Exception {
        String more = System.getenv(MORE_SCRIPTS);
        if (more == null) {
            System.err.println("skipped: further SystemDS scripts, since " + MORE_SCRIPTS + " names no folder");
            Assumptions.abort();
        }
        List<String> scripts = Run.scriptsIn(more);
        // SystemDS's compiler uses one core.
        int jvms = Math.min(scripts.size(), Math.max(1, Runtime.getRuntime().availableProcessors() / 2));
        List<Run> runs = new ArrayList<>();
        for (int jvm = 0; jvm < jvms; jvm++) {
            List<String> share =
                    IntStream.iterate(jvm, at -> at < scripts.size(), at -> at + jvms).mapToObj(scripts::get).toList();
            runs.add(new Run(folder, share, Run.AGENT, Run.FORCE, Run.DEVICE, Run.CHECK, Run.FULL_COMPILER));
        }
        List<Run.Output> outputs = new ArrayList<>();
        for (Run run : runs) {
            outputs.addAll(run.outputs());
        }
        assertEquals(scripts.size(), outputs.size());
        assertChecked(outputs);
    }

    private static void assertChecked(List<Run.Output> outputs) {
        assertAll(outputs.stream().map(output -> () -> assertEquals(
                output.succeeded().count("# fused") + output.count("# plain"), output.count("# checked"))));
        long run = outputs.stream().mapToLong(output -> output.count("fused operators: # run")).sum();
        long left = outputs.stream().mapToLong(output -> output.count("run, # left")).sum();
        String counts = outputs.size() + " scripts, " + run + " fused operators run and " + left + " left";
        System.err.println(counts);
        assertTrue(run > 0 && run >= 0.98 * (run + left), () -> counts + outputs.stream()
                .flatMap(output -> output.text().lines()).filter(line -> line.startsWith("Fuselage left")).toList());
    }

    private static void assertSameResults(List<String> names, List<Run.Output> wanted, List<Run.Output> got) {
        assertAll(IntStream.range(0, names.size()).mapToObj(at ->
                () -> assertSameResults(names.get(at), wanted.get(at).succeeded(), got.get(at).succeeded())));
    }

    /** A result is a line of {@code =}, a label and a number. */
    private static void assertSameResults(String script, Run.Output wanted, Run.Output got) {
        assertFalse(wanted.results().isEmpty(), script);
        assertFalse(got.text().contains("falls back"), got.text());
        assertEquals(wanted.results().size(), got.results().size(), script);
        for (int at = 0; at < wanted.results().size(); at++) {
            String line = wanted.results().get(at);
            String ours = got.results().get(at);
            String label = line.substring(0, line.lastIndexOf(' ') + 1);
            assertTrue(ours.startsWith(label), script + " " + ours);
            double number = Double.parseDouble(line.substring(label.length()));
            assertEquals(number, Double.parseDouble(ours.substring(label.length())),
                    Double.isFinite(number) ? 1e-8 * Math.abs(number) : 0, script + " " + label);
        }
    }
}

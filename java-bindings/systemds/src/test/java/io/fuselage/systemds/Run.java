package io.fuselage.systemds;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.IOException;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** A JVM in which the real SystemDS runs some scripts. It starts at once, so that several can run side by side. */
final class Run {
    static final String AGENT = "-javaagent:" + System.getProperty("systemds.agent");
    static final String FORCE = "-Dfuselage.force=true";
    static final String CHECK = "-Dfuselage.check=true";
    /** Ends a block of a script, so that SystemDS does not fold constants or rewrite across it. */
    static final String CUT = "\nwhile (FALSE) {}\n";
    /** Where forced work goes: the GPU if there is one, and no other place if the tests need one. */
    static final String DEVICE =
            "-Dfuselage.device=" + ("1".equals(System.getenv("FUSELAGE_REQUIRE_GPU")) ? "cuda" : "auto");
    /** The JVM's optimising compiler takes longer than small scripts do, but SystemDS needs it for large matrices. */
    static final String FULL_COMPILER = "-XX:TieredStopAtLevel=4";
    private static final String QUICK_COMPILER = "-XX:TieredStopAtLevel=1";
    private static final Path HOME = Path.of(System.getProperty("systemds.home"));

    /** What one script printed. */
    record Output(String text) {
        Output succeeded() {
            assertFalse(text.contains(Batch.FAILED), text);
            return this;
        }

        /** The number in the place of {@code #} in a pattern. */
        long count(String pattern) {
            Matcher number = Pattern.compile(pattern.replace("#", "(\\d+)")).matcher(text);
            assertTrue(number.find(), () -> "no `" + pattern + "` in " + text);
            return Long.parseLong(number.group(1));
        }

        /** The lines that start with {@code =}, as the project's scripts print their results, sorted. */
        List<String> results() {
            return text.lines().filter(line -> line.startsWith("= ")).sorted().toList();
        }
    }

    private final Process process;
    private final Path log;

    /** Each of {@code scripts} is an argument of {@link Batch}. The folder is first on the class path. */
    Run(Path folder, List<String> scripts, String... flags) throws IOException, URISyntaxException {
        this(folder, java(folder, Batch.class, true, scripts, flags));
    }

    private Run(Path folder, ProcessBuilder command) throws IOException {
        Path work = Files.createTempDirectory(folder, "run");
        log = work.resolve("output");
        process = command.directory(work.toFile()).redirectErrorStream(true).redirectOutput(log.toFile()).start();
    }

    private static ProcessBuilder java(Path folder, Class<?> main, boolean allLibraries, List<String> arguments,
            String... flags) throws URISyntaxException {
        String path = String.join(File.pathSeparator, folder.toString(), HOME + "/SystemDS.jar",
                allLibraries ? HOME + "/lib/*" : folder.toString(),
                Path.of(Run.class.getProtectionDomain().getCodeSource().getLocation().toURI()).toString());
        List<String> command = new ArrayList<>(List.of(System.getProperty("java.home") + "/bin/java", "-Xmx2g",
                "-XX:+UseSerialGC", QUICK_COMPILER, "--add-modules", "jdk.incubator.vector", "-cp", path));
        command.addAll(List.of(flags));
        command.add(main.getName());
        command.addAll(arguments);
        return new ProcessBuilder(command);
    }

    /** Runs a program whose class path has only the libraries that SystemDS's manifest names. */
    static Run embedded(Path folder, Class<?> main, String... flags) throws IOException, URISyntaxException {
        return new Run(folder, java(folder, main, false, List.of(), flags));
    }

    /** Runs a program of SystemDS's Python API, which starts a JVM with these flags. */
    static Run python(Path folder, String program, String... flags) throws IOException {
        ProcessBuilder command = new ProcessBuilder("python3", "-B", "-c", program);
        command.environment().remove("SYSTEMDS_ROOT");
        command.environment().put("PYTHONPATH", HOME.getParent().toString());
        command.environment().put("JAVA_TOOL_OPTIONS", QUICK_COMPILER + " '" + String.join("' '", flags) + "'");
        return new Run(folder, command);
    }

    /** Saves a script, and returns its path. */
    static String script(Path folder, String text) throws IOException {
        return Files.writeString(Files.createTempFile(folder, "script", ".dml"), text).toString();
    }

    /** What follows a script's path to turn on SystemDS's code generator. */
    static String withCodegen(Path folder) throws IOException {
        return "\n-config\n" + Files.writeString(Files.createTempFile(folder, "config", ".xml"),
                "<root><sysds.codegen.enabled>true</sysds.codegen.enabled></root>");
    }

    /** The scripts in a folder, by name. */
    static List<String> scriptsIn(String folder) throws IOException {
        try (Stream<Path> files = Files.list(Path.of(folder).toAbsolutePath())) {
            List<String> scripts = files.map(Path::toString).filter(name -> name.endsWith(".dml")).sorted().toList();
            assertFalse(scripts.isEmpty(), "no script in " + folder);
            return scripts;
        }
    }

    /** All that it printed. It must end with this status. */
    String text(int status) throws IOException, InterruptedException {
        try {
            process.waitFor();
        } finally {
            process.destroyForcibly();
        }
        String text = Files.readString(log);
        assertEquals(status, process.exitValue(), text);
        return text;
    }

    List<Output> outputs() throws IOException, InterruptedException {
        return Stream.of(text(0).split(Batch.START)).skip(1).map(Output::new).toList();
    }
}

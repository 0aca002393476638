package io.fuselage.systemds;

import io.fuselage.systemds.agent.Notes;
import io.fuselage.systemds.agent.Patches;
import io.fuselage.systemds.agent.Settings;
import java.io.IOException;
import java.io.InputStream;
import java.lang.instrument.Instrumentation;
import java.util.Properties;

/** The entry point of {@code -javaagent}. It loads no class of SystemDS, since those must be patched first. */
public final class Agent {
    private static final String VERSION = "3.4.0";
    private static final String VERSION_FILE = "META-INF/maven/org.apache.systemds/systemds/pom.properties";

    private Agent() {}

    /**
     * Attaches to SystemDS, or says why not.
     *
     * @param arguments none; the settings are system properties
     * @param instrumentation given by the JVM
     * @throws IOException if SystemDS's jar cannot be read
     */
    public static void premain(String arguments, Instrumentation instrumentation) throws IOException {
        String version = systemDsVersion();
        if (!VERSION.equals(version)) {
            Notes.say("the agent does nothing, since it is made for SystemDS " + VERSION + " and the class path has "
                    + (version == null ? "none" : version));
            return;
        }
        try {
            Settings.read();
        } catch (IllegalArgumentException mistake) {
            // An exception from here would abort the JVM.
            Notes.say(mistake.getMessage());
            System.exit(2);
        }
        try {
            instrumentation.addTransformer(Patches.verified());
        } catch (IllegalStateException changed) {
            Notes.say("the agent does nothing, since this SystemDS is not the released " + VERSION + ": "
                    + changed.getMessage());
        }
    }

    private static String systemDsVersion() throws IOException {
        try (InputStream file = ClassLoader.getSystemResourceAsStream(VERSION_FILE)) {
            Properties properties = new Properties();
            if (file != null) {
                properties.load(file);
            }
            return properties.getProperty("version");
        }
    }
}

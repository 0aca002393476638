package io.fuselage.spark.ml;

import java.lang.System.Logger.Level;
import java.util.Optional;
import org.apache.spark.ml.util.Identifiable;

/** Tells the user that MLlib does a fit, and why. */
final class Fallback {
    private Fallback() {}

    /** Logs the note, and gives no model. */
    static <M> Optional<M> because(Identifiable estimator, String reason) {
        System.getLogger("io.fuselage").log(Level.WARNING, "MLlib fits " + estimator.uid() + ", because " + reason);
        return Optional.empty();
    }
}

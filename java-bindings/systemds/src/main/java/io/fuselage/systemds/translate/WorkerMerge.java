package io.fuselage.systemds.translate;

/** The translation of the step by which {@code parfor} merges its workers' copies of a result. */
public final class WorkerMerge {
    private WorkerMerge() {}

    /**
     * Takes the cells that one worker has changed.
     *
     * @param before the value before the loop
     * @param accumulates whether the loop adds to it with {@code +=}
     */
    public static Term merge(Graph g, Term merged, Term before, Term worker, boolean accumulates) {
        if (accumulates) {
            return g.map("-", g.map("+", merged, worker), before);
        }
        Term bothNan = g.map("&", g.map("is.nan", worker), g.map("is.nan", before));
        return g.map("ifelse", g.map("|", g.map("==", worker, before), bothNan), merged, worker);
    }
}

package io.fuselage.spark.ml;

import breeze.linalg.DenseVector;
import breeze.linalg.DenseVector$;
import breeze.optimize.CachedDiffFunction;
import breeze.optimize.DiffFunction;
import breeze.optimize.LBFGS;
import breeze.optimize.OWLQN;
import java.util.function.Function;
import java.util.stream.DoubleStream;
import scala.Tuple2;
import scala.reflect.ClassTag$;

/** The L-BFGS and OWL-QN of Breeze, which Spark ships, with the settings that MLlib gives them. */
record Optimizer(int maxIter, double tolerance) {
    private static final int CORRECTIONS = 10;

    record Evaluation(double value, double[] gradient) {}

    /** The last point, and the objective at the start and after each iteration. */
    record Minimum(double[] point, double[] history) {}

    /**
     * Minimises a smooth function plus a weighted L1 norm.
     *
     * @param l1 the factor of each coordinate's size, or null
     */
    Minimum minimize(Function<double[], Evaluation> smooth, double[] l1, double[] start) {
        var space = DenseVector$.MODULE$.space_Double();
        LBFGS<DenseVector<Object>> method = l1 == null ? new LBFGS<>(maxIter, CORRECTIONS, tolerance, space)
                : new OWLQN<>(maxIter, CORRECTIONS, index -> l1[(Integer) index], tolerance, space);
        DiffFunction<DenseVector<Object>> function = point -> {
            Evaluation found = smooth.apply(cells(point));
            return new Tuple2<>(found.value, vector(found.gradient));
        };
        var states = method.iterations(new CachedDiffFunction<>(function, space.copy()), vector(start));
        DoubleStream.Builder history = DoubleStream.builder();
        double[] last = start;
        while (states.hasNext()) {
            var state = states.next();
            history.add(state.adjustedValue());
            last = cells(state.x());
        }
        return new Minimum(last, history.build().toArray());
    }

    private static DenseVector<Object> vector(double[] cells) {
        return DenseVector$.MODULE$.apply$mDc$sp(cells);
    }

    private static double[] cells(DenseVector<Object> vector) {
        return (double[]) vector.toArray(ClassTag$.MODULE$.apply(double.class));
    }
}

package io.fuselage.spark.ml;

import io.fuselage.spark.SparkProgram;
import java.util.Arrays;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.spark.ml.linalg.DenseVector;
import org.apache.spark.ml.linalg.Matrix;
import org.apache.spark.ml.optim.CholeskySolver;
import org.apache.spark.ml.optim.NormalEquationSolution;
import org.apache.spark.ml.optim.QuasiNewtonSolver;
import org.apache.spark.ml.optim.SingularMatrixException;
import scala.Function1;
import scala.Option;

/**
 * Least squares from the second moments of the features and labels, by MLlib's solvers on the driver.
 *
 * <p>Both are scaled by their biased standard deviations, as MLlib's normal solver has it. With an intercept the
 * moments are about the means, which takes it out of the equations.
 */
final class NormalEquations {
    private static final SparkProgram WITH_LABELS = SparkProgram.compile("""
            e = w * (y - labelMean)
            (t(X) %*% e - mean * sum(e)) / sum(w)
            """);

    private final Moments features;
    private final double labelMean;
    private final double labelStd;
    private final boolean hasIntercept;
    private final ElasticNet penalty;
    private final double[] scale;
    /** The upper triangle by columns, with the L2 penalty on its diagonal. */
    private final double[] matrix;
    private final double[] rightSide;

    NormalEquations(Samples samples, Moments features, Moments labels, LinearRegression params) {
        this.features = features;
        labelMean = labels.mean()[0];
        labelStd = Math.sqrt(labels.variance()[0]);
        hasIntercept = params.getFitIntercept();
        penalty = LeastSquaresFit.penalty(params, labelStd);
        scale = Arrays.stream(features.variance()).map(Math::sqrt).map(ElasticNet::scale).toArray();

        double[] mean = features.mean();
        double[] offset = hasIntercept ? new double[mean.length] : mean;
        Matrix covariance = Covariance.of(samples, mean);
        rightSide = samples.run(WITH_LABELS, Map.of("mean", mean, "labelMean", labelMean)).vector("result").toArray();
        matrix = new double[packed(0, scale.length)];
        for (int col = 0; col < scale.length; col++) {
            rightSide[col] = (rightSide[col] + offset[col] * labelMean) * scale[col] / labelStd;
            for (int row = 0; row <= col; row++) {
                double moment = covariance.apply(row, col) + offset[row] * offset[col];
                matrix[packed(row, col)] = moment * scale[row] * scale[col];
            }
            matrix[packed(col, col)] += penalty.l2(scale[col]);
        }
    }

    private static int packed(int row, int col) {
        return row > col ? packed(col, row) : col * (col + 1) / 2 + row;
    }

    LeastSquaresFit.Line solve(int maxIter, double tolerance) {
        Function1<Object, Object> l1 = penalty.hasL1() ? feature -> penalty.l1(scale[(Integer) feature]) : null;
        double labelSquares = hasIntercept ? 1 : 1 + Math.pow(labelMean / labelStd, 2);
        DenseVector noMeans = new DenseVector(new double[scale.length]);
        NormalEquationSolution solution = l1 == null ? factorized(labelSquares, noMeans) : null;
        if (solution == null) {
            solution = new QuasiNewtonSolver(false, maxIter, tolerance, Option.apply(l1))
                    .solve(0, labelSquares, new DenseVector(rightSide), new DenseVector(matrix), noMeans);
        }
        double[] coefficients = solution.coefficients();
        double intercept = labelMean;
        for (int feature = 0; feature < scale.length; feature++) {
            coefficients[feature] *= labelStd * scale[feature];
            intercept -= coefficients[feature] * features.mean()[feature];
        }
        return new LeastSquaresFit.Line(coefficients, hasIntercept ? intercept : 0,
                solution.aaInv().isDefined() ? inverseDiagonal(solution.aaInv().get()) : new double[1],
                solution.objectiveHistory().getOrElse(() -> new double[1]));
    }

    /** The solution by Cholesky's method, or null if the matrix is singular. */
    private NormalEquationSolution factorized(double labelSquares, DenseVector noMeans) {
        try {
            return new CholeskySolver().solve(0, labelSquares, new DenseVector(rightSide.clone()),
                    new DenseVector(matrix.clone()), noMeans);
        } catch (SingularMatrixException singular) {
            return null;
        }
    }

    /** The diagonal of the inverse of the equations before scaling and centring, with the intercept's cell last. */
    private double[] inverseDiagonal(double[] inverse) {
        double[] diagonal = new double[scale.length + (hasIntercept ? 1 : 0)];
        double[] means = IntStream.range(0, scale.length).mapToDouble(at -> features.mean()[at] * scale[at]).toArray();
        double ofIntercept = 1;
        for (int col = 0; col < scale.length; col++) {
            diagonal[col] = inverse[packed(col, col)] / (features.variance()[col] * features.weight());
            for (int row = 0; row < scale.length; row++) {
                ofIntercept += means[row] * inverse[packed(row, col)] * means[col];
            }
        }
        Arrays.fill(diagonal, scale.length, diagonal.length, ofIntercept / features.weight());
        return diagonal;
    }
}

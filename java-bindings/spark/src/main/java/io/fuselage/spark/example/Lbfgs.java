package io.fuselage.spark.example;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.Function;
import java.util.stream.IntStream;

/** L-BFGS with a backtracking line search, on the driver. */
final class Lbfgs {
    private static final int MEMORY = 10;
    private static final int MAX_HALVINGS = 30;
    /** The share of the promised decrease that a step must keep. */
    private static final double SUFFICIENT = 1e-4;
    /** A promised decrease below this share of the loss is lost in rounding. */
    private static final double SETTLED = 1e-13;

    record Point(double[] x, double loss, double[] gradient) {}

    record Outcome(Point point, int iterations) {}

    /** A step, and how the gradient changed over it. */
    private record Pair(double[] step, double[] change, double curvature) {}

    private Lbfgs() {}

    static Outcome minimise(double[] start, int iterations, Function<double[], Point> evaluate) {
        Deque<Pair> newestFirst = new ArrayDeque<>();
        Point point = evaluate.apply(start);
        for (int done = 0; done < iterations; done++) {
            Point next = search(point, direction(point.gradient, newestFirst), evaluate);
            if (next == null) {
                return new Outcome(point, done);
            }
            double[] step = plus(next.x, -1, point.x);
            double[] change = plus(next.gradient, -1, point.gradient);
            if (dot(step, change) > 0) {
                newestFirst.addFirst(new Pair(step, change, dot(step, change)));
            }
            if (newestFirst.size() > MEMORY) {
                newestFirst.removeLast();
            }
            point = next;
        }
        return new Outcome(point, iterations);
    }

    /** A better point along the direction, or null. */
    private static Point search(Point from, double[] direction, Function<double[], Point> evaluate) {
        double slope = dot(direction, from.gradient);
        double length = 1;
        for (int tries = 0; tries < MAX_HALVINGS && -slope * length > SETTLED * from.loss; tries++, length /= 2) {
            Point next = evaluate.apply(plus(from.x, length, direction));
            if (next.loss <= from.loss + SUFFICIENT * length * slope) {
                return next;
            }
        }
        return null;
    }

    private static double[] direction(double[] gradient, Deque<Pair> newestFirst) {
        double[] zero = new double[gradient.length];
        double[] direction = plus(zero, -1, gradient);
        Deque<Double> shares = new ArrayDeque<>();
        for (Pair pair : newestFirst) {
            shares.push(dot(pair.step, direction) / pair.curvature);
            direction = plus(direction, -shares.peek(), pair.change);
        }
        Pair newest = newestFirst.peekFirst();
        double scale = newest == null ? 1 / Math.sqrt(dot(gradient, gradient))
                : newest.curvature / dot(newest.change, newest.change);
        direction = plus(zero, scale, direction);
        for (Pair pair : (Iterable<Pair>) newestFirst::descendingIterator) {
            direction = plus(direction, shares.pop() - dot(pair.change, direction) / pair.curvature, pair.step);
        }
        return direction;
    }

    private static double dot(double[] a, double[] b) {
        return IntStream.range(0, a.length).mapToDouble(at -> a[at] * b[at]).sum();
    }

    private static double[] plus(double[] a, double factor, double[] b) {
        return IntStream.range(0, a.length).mapToDouble(at -> a[at] + factor * b[at]).toArray();
    }
}

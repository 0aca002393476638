package io.fuselage;

/** A value in a {@link Builder}. It means nothing to any other builder. */
public final class Expr {
    final Builder builder;
    final int step;

    Expr(Builder builder, int step) {
        this.builder = builder;
        this.step = step;
    }
}

package io.fuselage.systemds;

import java.util.List;
import java.util.Random;

/** Chains of instructions on matrices of any shape and format. The cells are small whole numbers, so sums are exact. */
final class RandomScripts {
    private static final List<Integer> SIDES = List.of(1, 2, 5, 17, 40);
    private static final List<Double> DENSITIES = List.of(0.0, 0.03, 0.3, 1.0, 1.0);
    /** Each is valid for any R that has cells. */
    private static final List<String> STEPS = List.of("R = R[ceil(nrow(R) / 2):nrow(R), ]",
            "R = R[, ceil(ncol(R) / 3):ncol(R)]", "R = R + as.scalar(R[nrow(R), 1])", "R[1, ] = R[nrow(R), ] * 2",
            "R[, ncol(R)] = rowMaxs(R)", "R[nrow(R), 1] = 3", "R = rbind(R, R[1, ])", "R = cbind(R, R * 2, R[, 1])",
            "R = matrix(R, rows=ncol(R), cols=nrow(R))", "R = matrix(R, rows=ncol(R), cols=nrow(R), byrow=FALSE)",
            "R = rev(R)", "R = t(R)", "R = diag(R[, 1])", "R = diag(R %*% t(R)) %% 7", "R = (R %*% t(rev(R))) %% 7",
            "R = lower.tri(target=t(R) %*% R, diag=FALSE, values=TRUE) %% 7", "R = cumsum(R) %% 7", "R = cummin(R)",
            "R = cummax(R)", "R = cumprod(sign(R))", "R = t(cumsum(t(R > 0)))", "R = R * (R > 1)", "R = R - 1",
            "R = order(target=R, by=ncol(R), decreasing=TRUE, index.return=FALSE)",
            "R = order(target=R, by=1, decreasing=FALSE, index.return=TRUE)",
            "R = removeEmpty(target=R, margin='rows')", "R = removeEmpty(target=R, margin='cols')",
            "R = table(abs(R[, 1]) + 1, abs(R[, ncol(R)]) + 1)",
            "R = table(seq(1, nrow(R)), abs(R[, 1]) + seq(1, nrow(R)) %% 2 + 1)",
            "R = table(abs(R[, 1]) + 1, seq(1, nrow(R)), R[, ncol(R)], 3, 20)", "R = R * seq(nrow(R), 1) %% 3",
            "R = aggregate(target=R[, 1], groups=abs(R[, ncol(R)]) + 1, fn='sum')");

    private RandomScripts() {}

    /** Each chain prints the shape of its result, and a sum that tells a misplaced cell. */
    static String script(long seed, int chains) {
        Random random = new Random(seed);
        StringBuilder text = new StringBuilder();
        for (int chain = 0; chain < chains; chain++) {
            text.append("R = round(rand(rows=" + pick(random, SIDES) + ", cols=" + pick(random, SIDES)
                    + ", min=-3, max=4, sparsity=" + pick(random, DENSITIES) + ", seed=" + chain + "))" + Run.CUT);
            for (int step = 0; step < 4; step++) {
                text.append(pick(random, STEPS)).append(random.nextInt(3) == 0 ? Run.CUT : "\n");
            }
            text.append(Run.CUT + "print('= " + chain + " ' + nrow(R) + ' ' + ncol(R) + ' '"
                    + " + sum(R * matrix(seq(1, length(R)), rows=nrow(R), cols=ncol(R))))" + Run.CUT);
        }
        return text.toString();
    }

    private static <T> T pick(Random random, List<T> choices) {
        return choices.get(random.nextInt(choices.size()));
    }
}

//! Advice for names that a script does not know. It never points to a function that gives another value than the one
//! that the name has in R, NumPy or DML.

use crate::composite::Composite;
use crate::{Agg, Axis, Op};

/// Functions of other languages, and what to write for them. `NONE` marks those that look like a misspelling of one of
/// ours, but are not.
const FUNCTIONS: &[(&str, &str)] = &[
    ("print write return", "assign the value to a name, and ask for that name as an output"),
    ("stop stopifnot assert", "a script cannot stop early; put the rest in an `if`, or `print` the value"),
    ("seq_len range arange", "`seq(from, to, by)` has both its ends, and a loop is `for (i in 1:n)`"),
    ("runif", "write `rand(rows, cols, min, max)`"),
    ("rnorm randn", "write `rand(rows, cols, pdf=\"normal\")`"),
    ("reshape", "`matrix(x, rows, cols)` reshapes by rows"),
    ("tril", "write `lower.tri(x, diag=TRUE, values=TRUE)`"),
    ("triu", "write `upper.tri(x, diag=TRUE, values=TRUE)`"),
    ("read", "a name that is read before it is assigned is an input, which the caller gives"),
    ("minimum maximum", "`min(a, b)` and `max(a, b)` work cell by cell"),
    ("vstack", "write `rbind(a, b)`"),
    ("hstack column_stack", "write `cbind(a, b)`"),
    ("tcrossprod", "write `a %*% t(b)`"),
    ("dot matmul", "the matrix product is `a %*% b`"),
    ("transpose", "write `t(x)`"),
    ("std", "`sd(x)` divides by n - 1, and `sqrt(mean((x - mean(x)) ^ 2))` by n, as NumPy does"),
    (
        "cov",
        "for the columns of one matrix, write `t(x - colMeans(x)) %*% (x - colMeans(x)) / (nrow(x) - 1)`",
    ),
    ("clip clamp", "write `min(max(x, low), high)`"),
    ("where", "write `ifelse(test, yes, no)`"),
    ("pow power", "write `a ^ b`"),
    ("sqr square", "write `x ^ 2`"),
    ("mod", "write `a %% b`"),
    ("sgn", "write `sign(x)`"),
    ("arctan2", "write `atan2(y, x)`"),
    ("gammaln", "write `lgamma(x)`"),
    ("chol", "`cholesky(x)` is the lower factor, and R's `chol` its transpose"),
    ("det determinant slogdet", "`logdet(x)` is the logarithm of the determinant's size"),
    ("inverse", "write `inv(x)`"),
    ("eig eigh eigvalsh", "for a symmetric matrix, write `[values, vectors] = eigen(x)`"),
    ("amin", "write `min(x)`"),
    ("amax", "write `max(x)`"),
    ("argmin which.min", "`rowIndexMin(x)` gives the position in each row, counted from 1"),
    ("argmax which.max", "`rowIndexMax(x)` gives the position in each row, counted from 1"),
    (
        "topk top_k",
        "`rowLargest(x, k)` gives the k greatest cells of each row, and `rowIndexLargest(x, k)` their positions",
    ),
    ("dim shape", "the counts are `nrow(x)` and `ncol(x)`"),
    ("identity", "write `eye(n)`"),
    ("c", "`cbind(1, 2, 3)` makes a row, and `rbind(1, 2, 3)` a column"),
    ("zeros ones full rep", "`matrix(value, rows, cols)` fills a matrix with one value"),
    ("which nonzero", "for a column, write `removeEmpty(seq(1, nrow(test)), margin=\"rows\", select=test)`"),
    ("sample permutation shuffle", "`order(rand(n, 1), index.return=TRUE)` is a random order of 1 to n"),
    ("outer", "a column and a row broadcast, as in `a * t(b)` or `a < t(b)`"),
    ("apply", "aggregates have forms for each row and each column, such as `rowSums(x)` and `colMaxs(x)`"),
    ("diff", "write `x[2:nrow(x), ] - x[1:(nrow(x) - 1), ]`"),
    ("scale", "write `(x - colMeans(x)) / colSds(x)`"),
    ("percentile", "`quantile(x, p)` takes `p` from 0 to 1"),
    ("rowMedians", "write `t(colMedians(t(x)))`"),
    ("sort", "`order(x)` sorts the rows by their first column"),
    ("argsort", "write `order(x, index.return=TRUE)`"),
    ("aggregate bincount tapply", "`groupSums(x, g, k)` sums the rows of each of the groups 1 to `k`"),
    (
        "acot cor cot coth col colMads rowMads mad map int mid mix lag prob sec sem set sub svd svm tab val xnor",
        NONE,
    ),
];
const NONE: &str = "the language has no such function";

/// The message for a name that is no function.
pub(crate) fn unknown_function(name: &str) -> String {
    match function_advice(name).or_else(|| dotted_advice(name)) {
        Some(advice) => format!("unknown function `{name}`; {advice}"),
        None => format!("unknown function `{name}`"),
    }
}

fn functions() -> impl Iterator<Item = &'static str> {
    let others = Composite::all().map(|(spelling, ..)| spelling).chain(["ceiling"]);
    Op::all().map(Op::spelling).chain(others).filter(|word| word.starts_with(char::is_alphabetic))
}

/// A name without the differences that mean nothing: letter case, `.` and `_`, and a plural.
fn normalized(name: &str) -> String {
    let name = name.to_lowercase().replace(['.', '_'], "").replace("xes", "xs");
    name.strip_suffix('s').filter(|singular| singular.len() > 2).unwrap_or(&name).to_owned()
}

fn function_advice(name: &str) -> Option<String> {
    let name = normalized(name);
    let listed = FUNCTIONS.iter().find(|(names, _)| names.split(' ').any(|known| normalized(known) == name));
    let spelt = || functions().find(|known| normalized(known) == name);
    let misspelt = || misspelt_function(&name);
    match listed {
        Some((_, advice)) => Some((*advice).to_owned()),
        None => spelt().or_else(misspelt).map(|known| format!("did you mean `{known}`?")),
    }
}

/// The function that is one edit from a normalized `name`, unless that edit is one by which libraries name a related
/// function: another first letter (`fmax`), a digit (`log1m`, `exp2`) or one more last letter (`asinh`, `sinc`).
fn misspelt_function(name: &str) -> Option<&'static str> {
    let extends =
        |known: &str| name.strip_prefix(known).is_some_and(|rest| rest.len() == 1 && !known.ends_with(rest));
    if name.len() < 3
        || name.contains(char::is_numeric)
        || functions().any(|known| extends(&normalized(known)))
    {
        return None;
    }
    functions().filter(|known| !known.contains(char::is_numeric) && name.starts_with(&known[..1])).find(
        |known| {
            let known = normalized(known);
            name.len().abs_diff(known.len()) <= 1 && strsim::osa_distance(name, &known) == 1
        },
    )
}

/// For `np.exp(X)` and `X.sum()`.
fn dotted_advice(name: &str) -> Option<String> {
    let (_, last) = name.rsplit_once('.')?;
    let advice = match axis_advice(last) {
        Some(advice) => advice,
        None if functions().any(|known| known == last) => format!("write `{last}(...)`"),
        None => function_advice(last)?,
    };
    Some(format!("a script has no modules or methods; {advice}"))
}

/// For an aggregate of all cells, how to take it along one axis.
pub(crate) fn axis_advice(name: &str) -> Option<String> {
    let (_, agg, _) = Agg::all().find(|&(spelling, _, axis)| (spelling, axis) == (name, Axis::All))?;
    let (columns, rows) = (agg.spelling(Axis::Columns)?, agg.spelling(Axis::Rows)?);
    let divisor = if agg == Agg::Var { ", and all three divide by n - 1" } else { "" };
    Some(format!(
        "`{name}(x)` takes all cells, `{columns}(x)` each column, and `{rows}(x)` each row{divisor}"
    ))
}

/// What to write in place of a name that other languages give a meaning, but that a script takes for an input.
///
/// ```
/// assert_eq!(fuselage_ir::input_advice("X.T").unwrap(), "the transpose is `t(X)`");
/// assert_eq!(fuselage_ir::input_advice("weights"), None);
/// ```
pub fn input_advice(name: &str) -> Option<String> {
    let (owner, last) = name.rsplit_once('.').unwrap_or(("", name));
    let owner = if owner.is_empty() { "x" } else { owner };
    Some(match last {
        "T" | "mT" if last != name => format!("the transpose is `t({owner})`"),
        "shape" if last != name => format!("the counts are `nrow({owner})` and `ncol({owner})`"),
        "size" if last != name => format!("the count of cells is `length({owner})`"),
        "True" | "true" | "False" | "false" => format!("the literal is `{}`", last.to_uppercase()),
        "NA" | "nan" | "NAN" => "the literal is `NaN`".to_owned(),
        "inf" | "INF" | "Infinity" => "the literal is `Inf`".to_owned(),
        "pi" => format!("there is no such constant, so write `{}`", std::f64::consts::PI),
        _ => return None,
    })
}

//! What scripts mean, what faulty ones are told, and how graphs print.

use fuselage_ir::{Agg, Axis, ErrorKind, Func, Graph, Op};

use crate::{output_names, parse};

#[track_caller]
fn assert_same(pairs: &[(&str, &str)]) {
    for (script, plain) in pairs {
        assert_eq!(parse(script), parse(plain), "{script:?} is not {plain:?}");
    }
}

fn root(script: &str) -> Op {
    let graph = parse(script);
    graph.nodes()[graph.outputs()[0].1.0].op
}

#[test]
fn operators_bind_as_in_r() {
    assert_same(&[
        ("-2^2", "-(2^2)"),
        ("2^-1", "2^(-1)"),
        ("a^-b*c", "(a^(-b))*c"),
        ("a^-b^c", "a^(-(b^c))"),
        ("a^b^c", "a^(b^c)"),
        ("a ** b", "a^b"),
        ("a - b - c", "(a - b) - c"),
        ("a / b * c", "(a / b) * c"),
        ("a * b %*% c", "a * (b %*% c)"),
        ("a / b %% c %/% d", "a / ((b %% c) %/% d)"),
        ("-a %% b", "(-a) %% b"),
        ("!a == b", "!(a == b)"),
        ("!a & b", "(!a) & b"),
        ("a * !b + c", "a * (!(b + c))"),
        ("a | b & c", "a | (b & c)"),
        ("a + b < c & d", "((a + b) < c) & d"),
        ("a < -1", "a < (-1)"),
        ("+a", "a"),
        ("-X[, 1]^2", "-((X[, 1])^2)"),
        ("X[, 2^a:b^2]", "X[, (2^a):(b^2)]"),
    ]);
    assert_ne!(parse("-2^2"), parse("(-2)^2"));
    assert_ne!(parse("a - b - c"), parse("a - (b - c)"));
}

#[test]
fn literals_keep_their_bits() {
    let cases = [
        ("2", 2.0),
        ("1e-5", 1e-5),
        ("1E+3", 1e3),
        (".5", 0.5),
        ("5.", 5.0),
        ("-0.0", -0.0),
        ("0.33368629901358837", 0.333_686_299_013_588_37),
        ("5e-324", f64::from_bits(1)),
        ("-Inf", f64::NEG_INFINITY),
        ("NaN", f64::NAN),
        ("TRUE", 1.0),
        ("FALSE", 0.0),
    ];
    for (script, value) in cases {
        assert!(matches!(root(script), Op::Literal(found) if found.to_bits() == value.to_bits()), "{script}");
    }
    assert_ne!(parse("X * 0"), parse("X * -0"));
}

#[test]
fn layout_does_not_change_a_script() {
    let plain = "a = x + 1; b = max(a, 2)";
    assert_same(&[
        ("a <- x + 1\nb <- max(a, 2)\n", plain),
        ("\u{feff}# title\r\n\r\na = x + 1 # note\r\nb = max(a, 2);;\r\n", plain),
        ("a = x + 1\rb = max(a, 2)", plain),
        ("a =\n x + # more\n\n\t1\nb = max(\n a\n , 2\n)", plain),
        ("a = (x\n + 1)\n`b` =\u{a0}max (`a`, 2)", plain),
        ("a = x\n-a", "a = x; result = -a"),
    ]);
}

#[test]
fn calls_take_names_aliases_and_varying_counts() {
    assert_same(&[
        ("replace(target=X, replacement=0, pattern=NaN)", "replace(X, NaN, 0)"),
        ("matrix(0, cols=3, rows=2)", "matrix(0, 2, 3)"),
        ("matrix(nrow=2, 0, 3)", "matrix(0, 2, 3)"),
        ("log(x, base=2)", "log(x, 2)"),
        ("seq(by=2, to=9, from=1)", "seq(1, 9, 2)"),
        ("min(a, b, c, d)", "min(min(min(a, b), c), d)"),
        ("max(a, b, c)", "max(max(a, b), c)"),
        ("ceiling(x)", "ceil(x)"),
        ("X[, j]", "X[, j:j]"),
        ("X[, ]", "X"),
    ]);
    assert_eq!(root("min(a)"), Op::Aggregate(Agg::Min, Axis::All));
    assert_eq!(root("min(a, b)"), Op::Map(Func::Min));
    assert_eq!(root("log(a)"), Op::Map(Func::Log));
    assert_eq!(root("log(a, b)"), Op::Map(Func::LogBase));
    assert_eq!(root("t = t(sum); t(t)"), Op::Transpose);
}

#[test]
fn outputs_are_the_final_values_that_nothing_reads_later() {
    let graph = parse("z = b * a; y = 1; m = c; y = m + 2; sum(a)");
    assert_eq!(graph.inputs(), ["b", "a", "c"]);
    assert_eq!(output_names(&graph), ["z", "y", "result"]);

    let graph = parse("x = x + 1");
    assert_eq!(graph.inputs(), ["x"]);
    assert_eq!(output_names(&graph), ["x"]);
}

#[test]
fn outputs_may_be_shared_nodes_inputs_or_literals() {
    let script = "a = exp(x); b = a; c = 2";
    let graph = Graph::parse_with_outputs(script, &["b", "a", "x", "c", "b"]).unwrap();
    let nodes: Vec<_> = graph.outputs().iter().map(|(_, node)| node.0).collect();
    assert_eq!(output_names(&graph), ["b", "a", "x", "c"]);
    assert_eq!(nodes, [1, 1, 0, 2]);
    assert_eq!(graph.nodes()[1].name.as_deref(), Some("a"));
}

#[test]
fn dead_code_is_dropped_and_its_inputs_are_remembered() {
    let graph = Graph::parse_with_outputs("d = exp(u) + x; r = y - x", &["r"]).unwrap();
    assert_eq!(graph.inputs(), ["x", "y"]);
    assert_eq!(graph.unused_inputs(), ["u"]);
    assert_eq!(graph.nodes().len(), 3);
}

#[test]
fn an_unknown_output_gets_a_suggestion() {
    let message = |name| Graph::parse_with_outputs("loss = sum(X)", &[name]).unwrap_err().to_string();
    assert!(message("Los").ends_with("did you mean `loss`?"));
    assert!(message("result").ends_with("its last statement gives `loss`"));
}

#[test]
fn faults_are_named_and_pointed_at() {
    let cases = [
        ("X[1]", "[1]", "has a comma"),
        ("exp('a')", "exp", "no strings"),
        ("seq(1, \"a\" + 1)", "+", "expected `,` or `)`"),
        ("X[, 1:n-1]", "-", "in brackets"),
        ("X[, j+1:n]", ":", "in brackets"),
        ("X[, 1, 2]", ",", "expected `]`"),
        ("sum(1:10)", ":", "seq(a, b)"),
        ("y = \"a\"", "\"", "no strings"),
        ("a += 1", "+=", "compound"),
        ("a % b", "%", "`%%`"),
        ("a < b < c", "<", "do not chain"),
        ("y = x<-1", "<-", "`< -`"),
        ("rowsum(X)", "rowsum", "did you mean `rowSums`?"),
        ("colMax(X)", "colMax", "did you mean `colMaxs`?"),
        ("maximum(X, 0)", "maximum", "cell by cell"),
        ("exp(a, b)", "exp", "takes 1 argument, not 2"),
        ("log(a, b, c)", "log", "takes 1 or 2 arguments, not 3"),
        ("max()", "max", "1 or more arguments, not 0"),
        ("matrix(0, cols=2)", "matrix", "`rows` is missing"),
        ("matrix(0, row=1, cols=2)", "matrix", "no argument `row`"),
        ("log(x=1, x=2)", "log", "`x` twice"),
        ("exp(X, na.rm=TRUE)", "exp", "no named arguments"),
        ("max(a, )", ")", "expected a value"),
        ("2x", "2x", "not a number"),
        ("a b", "b", "expected an operator"),
        ("exp(a", "(", "not closed"),
        ("(a]", "]", "expected `)`"),
        ("a)", ")", "closes no bracket"),
        ("a +", "", "the end of the script"),
        ("a \u{2212} b", "\u{2212}", "U+2212"),
        ("`a = 1", "`", "not closed"),
        ("`` = 1", "``", "empty"),
        ("sum(X); y = 1", "sum", "not used"),
        ("y = a\n  + b", "+", "end it with the operator"),
    ];
    for (script, place, words) in cases {
        let error = Graph::parse(script).expect_err(script);
        let span = error.span().expect(script);
        assert_eq!((error.kind(), &script[span.start..span.end]), (ErrorKind::Script, place), "{error}");
        assert!(error.message().contains(words), "{script}: {error}");
    }
    assert_eq!(Graph::parse(" # nothing\n;").unwrap_err().to_string(), "the script has no statements");
}

#[test]
fn no_function_is_suggested_for_one_that_gives_another_value() {
    let foreign = "rowMedians clip log1m exp2 asinh atanh erfc gamma sinc sqrtm logm expm \
        nansum nanmean fmax amin cov cor cot mad rowMads sqr sort mode sec svd std det tr logit";
    for name in foreign.split_whitespace() {
        let message = Graph::parse(&format!("{name}(X)")).unwrap_err().to_string();
        assert!(message.contains(name) && !message.contains("did you mean"), "{message}");
    }
    for (typo, meant) in [
        ("ColSums", "colSums"),
        ("row_means", "rowMeans"),
        ("nrows", "nrow"),
        ("isnan", "is.nan"),
        ("sigmod", "sigmoid"),
        ("sqtr", "sqrt"),
        ("summ", "sum"),
        ("rowMaxes", "rowMaxs"),
    ] {
        let message = Graph::parse(&format!("{typo}(X)")).unwrap_err().to_string();
        assert!(message.ends_with(&format!("did you mean `{meant}`?")), "{message}");
    }
}

#[test]
fn the_spellings_of_other_languages_get_advice_that_fits() {
    for (script, ending) in [
        ("chol(X)", "R's `chol` its transpose"),
        ("e = eigen(X)", "or call `eigen.values` or `eigen.vectors`"),
        ("[a, b, c] = eigen(X)", "has 2 results, not 3"),
        ("arctan2(Y, X)", "write `atan2(y, x)`"),
        ("sort(X)", "by their first column"),
        ("clip(X)", "write `min(max(x, low), high)`"),
        ("np.amax(X)", "write `max(x)`"),
        ("np.exp(X)", "no modules or methods; write `exp(...)`"),
        ("X.var()", "all three divide by n - 1"),
        ("sum(X, axis=0)", "`colSums(x)` each column, and `rowSums(x)` each row"),
        ("(X * 2).T", "the transpose is `t(x)`"),
        ("X.shape[0]", "the counts are `nrow(X)` and `ncol(X)`"),
        ("X[:, 0]", "`X[:, 0]` is `X[, 1]`, and `X[:, 0:2]` is `X[, 1:2]`"),
        ("X[2, :]", "`X[0, :]` is `X[1, ]`, and `X[0:2, :]` is `X[1:2, ]`"),
        ("X[X > max(a, b)]", "counts from 1"),
    ] {
        let message = Graph::parse(script).unwrap_err().to_string();
        assert!(message.ends_with(ending), "{script}: {message}");
    }
}

#[test]
fn the_first_fault_in_the_text_is_reported() {
    for (script, words) in
        [("a = exp(1, 2)\nb = (", "takes 1"), ("a = nope(1 +)", "`nope`"), ("a = )\nnope(1)", "`)`")]
    {
        assert!(Graph::parse(script).unwrap_err().message().contains(words), "{script}");
    }
}

#[test]
fn errors_display_their_line_and_column_in_characters() {
    let error = Graph::parse("\u{feff}a = 1\r\nβ = a + exq(a)").unwrap_err();
    assert_eq!(error.to_string(), "line 2, column 9: unknown function `exq`; did you mean `exp`?");
}

#[test]
fn plain_scripts_print_as_they_were_written() {
    for script in [
        "R = t(X) %*% (w * (X %*% v))",
        "E = exp(X - rowMaxs(X))\nP = E / rowSums(E)",
        "`a b` = X[, 2:(n - 1)] + `Inf`[, j] * (-2) ^ 1e-7",
        "x = x + 1",
        "t1 = x\ny = y\nx = y\ny = t1",
    ] {
        assert_eq!(parse(script).to_string(), script);
    }
}

//! The builder gives the graphs that scripts give, and holds back its errors until the end.

use fuselage_ir::{Builder, ErrorKind};

use crate::parse;

#[test]
fn the_order_of_calls_does_not_matter() {
    let b = Builder::new();
    let (x, y) = (b.input("X"), b.input("Y"));
    let right = b.call("[", &[y, b.literal(2.0)]);
    b.call("exp", &[b.input("unused")]);
    let left = b.mul(b.t(x), b.call("-", &[b.literal(2.0)]));
    b.output("R", b.sub(b.add(left, right), b.input("X")));
    let graph = b.finish().unwrap();
    assert_eq!(graph, parse("R = t(X) * -2 + Y[, 2] - X"));
    assert_eq!(graph.unused_inputs(), ["unused"]);
}

#[test]
fn distances_and_composite_functions_are_called_by_name() {
    let b = Builder::new();
    b.output("R", b.call("rowLogSumExps", &[b.call("sqDist", &[b.input("X"), b.input("Y")])]));
    assert_eq!(b.finish().unwrap(), parse("R = rowLogSumExps(sqDist(X, Y))"));
}

#[test]
fn arguments_go_by_name() {
    let b = Builder::new();
    b.output("R", b.call("seq", &[b.named("to", b.input("n")), b.literal(1.0)]));
    assert_eq!(b.finish().unwrap(), parse("R = seq(1, n)"));
}

#[test]
fn the_first_mistake_is_reported_at_the_end() {
    let mistake = |build: &dyn Fn(&Builder)| {
        let b = Builder::new();
        build(&b);
        let error = b.finish().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Graph);
        error.to_string()
    };
    let foreign = Builder::new().input("X");
    assert_eq!(mistake(&|_| ()), "the graph has no outputs");
    assert_eq!(
        mistake(&|b| b.output("R", b.call("t", &[b.call("rowSum", &[b.input("X")]), foreign]))),
        "unknown function `rowSum`; did you mean `rowSums`?"
    );
    assert_eq!(mistake(&|b| b.output("R", b.call("+", &[]))), "`+` takes 2 arguments, not 0");
    assert_eq!(
        mistake(&|b| b.output("R", b.add(b.input("X"), foreign))),
        "an argument of `+` comes from another builder"
    );
    assert_eq!(mistake(&|b| b.output("R", foreign)), "the output `R` comes from another builder");
    assert_eq!(mistake(&|b| b.output("", b.input("X"))), "a name cannot be empty");
    assert_eq!(mistake(&|b| b.output("R", b.input("a\nb"))), r#"the name "a\nb" has a control character"#);
    assert_eq!(
        mistake(&|b| [1.0, 2.0].into_iter().for_each(|value| b.output("R", b.literal(value)))),
        "two outputs are named `R`"
    );
}

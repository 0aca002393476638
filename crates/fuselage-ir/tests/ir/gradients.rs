//! How `grad` is written, stored and limited. The end-to-end suite checks its values.

use fuselage_ir::{Argument, Builder, ErrorKind, Graph};

const SCRIPT: &str = "a = X; b = X; g = grad(sum(a * detach(b) * b), a) + grad(sum(a * b), b)";

#[test]
fn equal_variables_stay_apart_in_every_form() {
    let graph = Graph::parse(SCRIPT).unwrap();
    assert_eq!(Graph::parse(&graph.to_string()).as_ref(), Ok(&graph));
    assert_eq!(Graph::from_json(&graph.to_json()).as_ref(), Ok(&graph));

    let build = Builder::new();
    let [a, b] = [(); 2].map(|()| build.variable(build.input("X")));
    let first = build.call("sum", &[build.mul(build.mul(a, build.call("detach", &[b])), b)]);
    let second = build.call("sum", &[build.mul(a, b)]);
    build.output("g", build.add(build.grad(first, a), build.grad(second, b)));
    assert_eq!(build.finish(), Ok(graph));
}

#[test]
fn an_expression_is_no_variable() {
    let error = Graph::parse("grad(sum(exp(X * 2)), X * 2)").unwrap_err();
    assert!(
        error.to_string().starts_with("line 1, column 1: `grad` differentiates by a variable"),
        "{error}"
    );
}

#[test]
fn derivatives_that_multiply_without_end_meet_a_limit() {
    let script = format!("y = tanh(x) ^ sin(x){}", "; y = grad(y, x)".repeat(40));
    let error =
        Graph::parse(&script).unwrap().differentiated(&[Argument::Number(1.0)], &|_| false).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
}

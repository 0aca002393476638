//! Plans as data, text, JSON and drawings.

use fuselage::{Builder, Description, ErrorKind, Graph, Precision, Storage, explain};

use crate::support::assert_fails;

fn matrix(rows: u64, cols: u64) -> Description {
    Description::matrix(rows, cols, Storage::F64)
}

#[test]
fn a_chain_of_products_reads_its_matrix_once() {
    let graph = Graph::parse("R = t(X) %*% (w * (X %*% v))").unwrap();
    let inputs = [("X", matrix(1_000_000, 100)), ("w", matrix(1_000_000, 1)), ("v", matrix(100, 1))];
    let plan = explain(&graph, Precision::F64, &inputs).unwrap();
    assert_eq!((plan.operators.len(), plan.moved_bytes / 1_000_000), (1, 808));
    assert!(plan.unfused_bytes > 1_600_000_000);
    assert!(
        plan.to_string().contains("X (1000000 x 100)") && plan.to_string().contains("808.0 MB"),
        "{plan}"
    );
    let json: serde_json::Value = serde_json::from_str(&plan.to_json()).unwrap();
    assert_eq!(json["operators"][0]["template"], "row");
    assert_eq!(plan.to_graphviz().matches(" -> ").count(), 4);
}

#[test]
fn a_dense_result_of_sparse_inputs_is_pointed_out() {
    let graph = Graph::parse("S = A * 2; D = A + 1").unwrap();
    let plan =
        explain(&graph, Precision::F64, &[("A", Description::sparse(90, 80, Storage::F64).entries(70))])
            .unwrap();
    let kinds = Vec::from_iter(plan.results.iter().map(|result| (result.name.as_str(), result.sparse)));
    assert_eq!(kinds, [("S", true), ("D", false)]);
    assert_eq!(plan.notes, ["`D` is dense (90 x 80), though it is made from the sparse `A`"]);
    let text = plan.to_string();
    assert!(text.contains("A (90 x 80, sparse)") && text.contains("D (90 x 80, dense)"), "{text}");
}

#[test]
fn names_stay_text_in_a_drawing() {
    let builder = Builder::new();
    let x = builder.input("a\"b\\N&lt;");
    let sum = builder.call("sum", &[x]);
    builder.output("s", sum);
    let plan = explain(&builder.finish().unwrap(), Precision::F64, &[("a\"b\\N&lt;", matrix(3, 3))]).unwrap();
    assert!(plan.to_graphviz().contains(r#"[label="a\"b\\N&amp;lt;"]"#), "{}", plan.to_graphviz());
}

#[test]
fn a_size_that_wraps_is_refused() {
    let outcome =
        explain(&Graph::parse("sum(X)").unwrap(), Precision::F64, &[("X", matrix(1 << 32, 1 << 32))]);
    assert_fails(outcome, ErrorKind::Limit, "too large");
}

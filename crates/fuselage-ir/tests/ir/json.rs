//! Graph JSON stays readable, keeps every bit, and says what is wrong with a faulty document.

use std::collections::HashSet;

use fuselage_ir::{Builder, ErrorKind, Graph, Op};
use serde_json::Value;

use crate::parse;

/// A stored graph with every op of version 1, and the script that it stands for. Neither file may change.
const VERSION_1: (&str, &str) =
    (include_str!("fixtures/version-1.json"), include_str!("fixtures/version-1.dml"));

#[test]
fn version_1_is_read_and_written_as_it_always_was() {
    let (json, script) = VERSION_1;
    let stored: Value = serde_json::from_str(json).unwrap();
    let ops: HashSet<_> =
        stored["nodes"].as_array().unwrap().iter().map(|node| node["op"].as_str()).collect();
    assert_eq!(ops.len(), 80);
    assert_eq!(Graph::from_json(json).unwrap(), parse(script));
    assert_eq!(serde_json::from_str::<Value>(&parse(script).to_json()).unwrap(), stored);
}

#[test]
fn literals_keep_every_bit() {
    let named =
        [-0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, 0.1].map(f64::to_bits);
    for bits in named.into_iter().chain([1, 0x7ff8_0000_0000_07a2, 0xfff0_0000_0000_0001]) {
        let b = Builder::new();
        b.output("c", b.literal(f64::from_bits(bits)));
        let graph = Graph::from_json(&b.finish().unwrap().to_json()).unwrap();
        assert!(matches!(graph.nodes()[0].op, Op::Literal(value) if value.to_bits() == bits), "{bits:x}");
    }
}

#[test]
fn variable_names_and_unused_inputs_survive() {
    let graph = Graph::from_json(&parse("a = u; a = exp(x); b = a + 1").to_json()).unwrap();
    assert_eq!(graph.nodes()[1].name.as_deref(), Some("a"));
    assert_eq!(graph.unused_inputs(), ["u"]);
}

#[test]
fn faulty_documents_are_told_why() {
    let with_node = |node: &str| {
        let nodes = format!(r#"[{{"op": "input", "input": "X"}}, {node}]"#);
        format!(
            r#"{{"version": 1, "inputs": ["X"], "nodes": {nodes}, "outputs": [{{"name": "R", "node": 1}}]}}"#
        )
    };
    let good = with_node(r#"{"op": "exp", "args": [0]}"#);
    assert_eq!(Graph::from_json(&format!("\u{feff}{good}")).unwrap(), parse("R = exp(X)"));
    for (name, script) in [
        (r#""row_log_sum_exp", "args": [0]"#, "R = rowLogSumExps(X)"),
        (r#""col_log_sum_exp", "args": [0]"#, "R = colLogSumExps(X)"),
        (r#""sq_dist", "args": [0, 0]"#, "R = sqDist(X, X)"),
    ] {
        assert_eq!(Graph::from_json(&with_node(&format!(r#"{{"op": {name}}}"#))).unwrap(), parse(script));
    }
    let cases = [
        (with_node(r#"{"op": "rowLogSumExps", "args": [0]}"#), "did you mean `row_log_sum_exp`?"),
        (with_node(r#"{"op": "row_log_sum_exp"}"#), "takes 1 argument, not 0"),
        (r#"{"version": 3, "blocks": []}"#.to_owned(), "has version 3"),
        ("{}".to_owned(), "missing field `version`"),
        (good[..40].to_owned(), "EOF"),
        (good.replace(r#""inputs""#, r#""shapes": [], "inputs""#), "unknown field `shapes`"),
        (good.replace(r#"["X"]"#, r#"["X", "X"]"#), "two inputs are named `X`"),
        (good.replace(r#""node": 1"#, r#""node": 2"#), "there are 2 nodes"),
        (good.replace(r#"{"name": "R", "node": 1}"#, ""), "no outputs"),
        (with_node(r#"{"op": "exp", "arg": [0]}"#), "unknown field `arg`"),
        (with_node(r#"{"op": "expp", "args": [0]}"#), "node 1: unknown op `expp`; did you mean `exp`?"),
        (with_node(r#"{"op": "+", "args": [0, 0]}"#), "did you mean `add`?"),
        (with_node(r#"{"op": "exp", "args": [1]}"#), "cycle"),
        (with_node(r#"{"op": "add", "args": [0]}"#), "`add` takes 2 arguments, not 1"),
        (with_node(r#"{"op": "exp", "args": [0], "value": 1}"#), "no `input` or `value`"),
        (with_node(r#"{"op": "input", "input": "Y"}"#), "`Y` is not listed"),
        (with_node(r#"{"op": "a\nb"}"#), r"unknown op `a\nb`"),
        (with_node(r#"{"\u001b": 1}"#), r"unknown field `\u{1b}`"),
        (with_node(r#"{"op": "literal"}"#), "has the field `value`"),
        (with_node(r#"{"op": "literal", "value": "one"}"#), "is not a number"),
    ];
    for (json, words) in cases {
        let error = Graph::from_json(&json).expect_err(&json);
        assert_eq!(error.kind(), ErrorKind::Graph);
        assert!(error.message().contains(words), "{json}: {error}");
    }
}

//! Loops, branches and functions, as far as they show without running.

use fuselage_ir::{ErrorKind, Graph, MAX_BLOCK_NESTING};

use crate::parse;

#[test]
fn names_become_inputs_and_outputs_by_their_paths() {
    let cases: &[(&str, &str, &str)] = &[
        ("for (i in 1:n) { z = w * 2; w = z + i }", "n w", "w"),
        ("s = 0; for (i in 1:3) s = s + i; for (i in 1:2) s = s * i", "", "s"),
        ("for (i in 1:n) z = i; r = z", "n", "r"),
        ("while (c) { z = 1; c = 0 }; r = z", "c z", "c r"),
        ("if (c) y = 1 else y = 2; r = y", "c", "r"),
        ("if (c) y = 1; r = y", "c y", "r"),
        ("if (c) y = x else x = 2; r = x", "c x", "r"),
        ("b = 1; a = 2; u = 3; while (a < 9) { a = a * b; t = u; b = 3 }", "", "a b"),
        ("for (i in 1:n) unused = X; r = 1", "", "r"),
        ("f = function(a) return (b) { b = a }\nf(X)", "X", "result"),
        ("show = function(a) { print(a) }; show(x); print(sum(X))", "x X", ""),
        ("x = if\n(y)", "if y", "x result"),
    ];
    for (script, inputs, outputs) in cases {
        let graph = parse(script);
        let found = (graph.inputs().join(" "), Vec::from_iter(graph.output_names()).join(" "));
        assert_eq!((&*found.0, &*found.1), (*inputs, *outputs), "{script}");
        assert_eq!(Graph::from_json(&graph.to_json()).unwrap(), graph, "{script}");
        assert_eq!(parse(&graph.to_string()), graph, "{script}\n{graph}");
    }
}

#[test]
fn a_call_is_its_body() {
    let called = parse(
        "f = function(a, k = 2, on = TRUE) return (b) { b = a ^ k; if (on) b = -b }; r = sum(f(f(X), on = 0, 3))",
    );
    assert_eq!(called, parse("r = sum((-(X ^ 2)) ^ 3)"));
    assert!(called.to_json().starts_with(r#"{"version":1,"#));
}

#[test]
fn faults_are_named_and_pointed_at() {
    let f = "f = function(a, b = 1) return (c) { c = a }\n";
    let cases = [
        ("for (i in v) x = i".to_owned(), "for", "`a:b` or `seq(...)`"),
        ("for (i = 1; i < 3) x = i".into(), "=", "expected `in`"),
        ("for (i in 1:n - 1) x = i".into(), "-", "in brackets"),
        ("while (a) { x = 1".into(), "{", "not closed"),
        ("while (a { x = 1 }".into(), "{", "expected `)`"),
        ("x = 1 }".into(), "}", "closes no block"),
        ("if (a) x + 1".into(), "x", "not used"),
        ("if (a = 1) x = 1".into(), "=", "`==`"),
        ("x = if (a) 1 else 2".into(), "if", "ifelse"),
        ("x = 1 else x = 2".into(), "else", "the end of the statement"),
        ("for (i in 1:9) { if (x > i) break; x = x * 2 }".into(), "break", "no `break`"),
        ("x + 1 = 2".into(), "=", "one plain name"),
        ("print(\"loss\", x)".into(), "print", "takes no text"),
        ("g = function(x) x ^ 2".into(), "x", "is written"),
        ("g = function(x) { return(x) }; g(1)".into(), "return", "is written"),
        ("g = function(x) { x ^ 2 }; g(1)".into(), "x", "is written"),
        ("parfor (i in 1:2) x = x + i".into(), "parfor", "write `for`"),
        ("g = function(x, x) { }; y = 1".into(), "g", "two parameters"),
        ("if (a) g = function(x) { }".into(), "g", "outside every block"),
        ("g = function(x) return (y) { y = x + W }; g(1)".into(), "W", "sees only its parameters"),
        ("g = function(x) return (y) { z = x }; g(1)".into(), "g", "does not assign its result `y`"),
        (
            "g = function(x) return (y) { y = h(x) }; h = function(x) return (y) { y = g(x) }; g(1)".into(),
            "g",
            "calls itself",
        ),
        ("g = function(x = g()) return (y) { y = x }; g()".into(), "g", "calls itself"),
        (format!("{f}{f}y = 1"), "f", "defined twice"),
        (format!("{f}f(1, 2, 3)"), "f", "takes 2 arguments, not 3"),
        (format!("{f}f(b = 2)"), "f", "needs its argument `a`"),
        (format!("{f}f(1, z = 2)"), "f", "no argument `z`"),
        (format!("{f}[p, q] = f(1)"), "f", "has 1 result"),
        ("[p, q] = X + 1".into(), "+", "1 value, not 2"),
        ("y = x; while (y < 9) y = y * x; g = grad(y, x)".into(), "grad", "through a loop"),
        ("y = w ^ 2; while (y > 1) { w = w - grad(y, w); y = w ^ 2 }".into(), "grad", "in the turn before"),
        (
            "z = 2 * w; for (i in 1:n) { v = w - grad(z * w, w); if (v < w) { w = v; z = 2 * w } }".into(),
            "grad",
            "in the turn before",
        ),
        ("y = 1; for (i in 1:n) { g = grad(y * x, x); y = y * x }; r = g".into(), "grad", "through a loop"),
    ];
    for (script, place, words) in cases {
        let error = Graph::parse(&script).expect_err(&script);
        let span = error.span().expect(&script);
        assert_eq!(
            (error.kind(), &script[span.start..span.end]),
            (ErrorKind::Script, place),
            "{script}: {error}"
        );
        assert!(error.message().contains(words), "{script}: {error}");
    }
    assert!(Graph::parse("if (a) y = 1 else y = 2").unwrap_err().message().contains("only on request"));
}

#[test]
fn nesting_and_inlining_have_limits() {
    // The stack is as small as a JVM thread's.
    let parse = |script: String| {
        std::thread::Builder::new()
            .stack_size(512 << 10)
            .spawn(move || Graph::parse(&script))
            .unwrap()
            .join()
            .unwrap()
    };
    let refused = |script: String, limit: &str| {
        let error = parse(script).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.message().contains(limit), "{error}");
    };
    for open in ["if (x > 0) ", "while (x < 9) ", "for (i in 1:2) "] {
        assert!(parse(open.repeat(MAX_BLOCK_NESTING) + "x = x + 1").is_ok());
        refused(open.repeat(50_000) + "x = x + 1", "32 deep");
    }
    let chain = |depth: usize, body: &str| {
        let function = |level: usize| {
            format!(
                "f{level} = function(x) return (y) {{ {} }}\n",
                body.replace('f', &format!("f{}", level + 1))
            )
        };
        (0..depth).map(function).collect::<String>()
            + &format!("f{depth} = function(x) return (y) {{ y = x }}\nf0(X)")
    };
    assert!(parse(chain(MAX_BLOCK_NESTING - 1, "y = f(x) + 1")).is_ok());
    refused(chain(5000, "y = f(x)"), "32 deep");
    refused(chain(30, "y = f(x) + f(x)"), "200000");
    refused("y = x; for (i in 1:1e15) y = y * x; g = grad(y, x)".into(), "200000");
    refused("y = x; for (i in 1:11000) y = sin(y * x); g = grad(y, x)".into(), "are unrolled");
}

#[test]
fn stored_steps_are_verified() {
    let document = |steps: &str| {
        let nodes = r#"[{"op": "input", "input": "x"}, {"op": "join"}, {"op": "exp", "args": [1]}]"#;
        Graph::from_json(&format!(
            r#"{{"version": 2, "inputs": ["x"], "nodes": {nodes}, "steps": [{steps}], "outputs": [{{"name": "y", "node": 2}}]}}"#
        ))
    };
    let repeat = |from: &str| {
        format!(
            r#"{{"op": "loop", "joins": [{{"node": 1, "from": {from}}}]}}, {{"op": "while", "args": [2]}}"#
        )
    };
    assert_eq!(document(&repeat("[0, 2]")).unwrap().inputs(), ["x"]);
    for (steps, words) in [
        (String::new(), "among the joins of one step"),
        (repeat("[2, 2]"), "only a later step sets"),
        (repeat("[0, 9]"), "no node 9"),
        (repeat("[0, 2]") + r#", {"op": "else"}"#, "do not nest"),
        (repeat("[0, 2]") + r#", {"op": "print", "args": [0]}"#, "wrong number"),
        (r#"{"op": "goto"}"#.to_owned(), "unknown variant"),
    ] {
        assert!(document(&steps).unwrap_err().message().contains(words), "{steps}");
    }
}

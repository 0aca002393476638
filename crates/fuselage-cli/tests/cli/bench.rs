//! `fuselage bench`: the shape of its reports, and never the times in them.

use serde_json::{Value, json};

use crate::{Folder, shipped};

/// The shipped suite, with far fewer rows.
fn small_suite() -> Folder {
    let mut suite: Value =
        serde_json::from_str(&std::fs::read_to_string(shipped("benchmarks/workloads.json")).unwrap())
            .unwrap();
    for workload in suite["dense"].as_array_mut().unwrap() {
        for shape in workload["inputs"].as_object_mut().unwrap().values_mut() {
            if shape[0].as_u64() > Some(1000) {
                shape[0] = 9.into();
            }
        }
    }
    suite["patterns"] = json!({
        "stencil": {"kind": "stencil", "side": 10},
        "power_law": {"kind": "power_law", "rows": 1000, "cols": 1000},
        "features": {"kind": "uniform", "rows": 1000, "cols": 1000, "per_row": 32},
        "ratings": {"kind": "uniform", "rows": 1000, "cols": 1000, "per_row": 100},
    });
    for workload in suite["sparse"].as_array_mut().unwrap() {
        let shapes = workload["inputs"].as_object_mut().unwrap().values_mut();
        shapes.filter(|shape| shape.is_array()).for_each(|shape| shape[0] = 1000.into());
    }
    Folder::with(&[("suite.json", &suite.to_string())])
}

#[test]
fn every_workload_is_checked_and_reported_in_both_types() {
    let folder = small_suite();
    folder.ok("bench suite.json --json out.json");
    let report: Value = serde_json::from_str(&folder.text("out.json")).unwrap();
    let rows = report["rows"].as_array().unwrap();
    assert!(report["card"].is_string() && report["copy_tb_s"].is_f64());
    assert_eq!((rows.len(), &rows[0]["dtype"], &rows[1]["dtype"]), (36, &"f32".into(), &"f64".into()));
    for row in rows {
        assert!(row["ms"]["fuselage"].is_f64() && row["first_call_ms"]["fuselage"].is_f64(), "{row}");
        assert!(
            row["floor_ms"].is_f64() && row["peak_scratch_bytes"].is_u64() && row["checked"] == true,
            "{row}"
        );
    }
    assert!(rows[..24].iter().all(|row| row["sparse"].is_null()));
    assert!(rows[24..].iter().all(|row| row["sparse"]["format"].is_string()));
    assert!(folder.ok("cache").contains("entries: 0\n"));
}

#[test]
fn a_sparse_workload_reports_its_format_its_analysis_and_the_floor_of_csr() {
    let folder = Folder::with(&[(
        "suite.json",
        r#"{"patterns": {"cube": {"kind": "stencil", "side": 50}}, "sparse": [
            {"name": "w", "pattern": "cube", "script": "t(A) %*% x", "inputs": {"x": [125000, 1]}, "traffic": [[125000, 2]]}]}"#,
    )]);
    let table = folder
        .ok("bench suite.json --dtype f64 --format sell:8:64 --allow-atomics --calls 1 --json out.json");
    let report: Value = serde_json::from_str(&folder.text("out.json")).unwrap();
    let (row, entries) = (&report["rows"][0], 7 * 125_000 - 6 * 2500);
    let sparse = &row["sparse"];
    assert!(
        table.contains("sell:8:64") && sparse["format"] == "sell:8:64" && sparse["allow_atomics"] == true
    );
    assert!(sparse["entries"] == entries && sparse["analysis_ms"].is_f64(), "{row}");
    assert!(
        sparse["short_run_ms"].as_f64() > sparse["analysis_ms"].as_f64() && sparse["new_matrix_ms"].is_f64()
    );
    assert!(sparse["analysis_bytes"].as_u64() >= Some(entries * 12), "{row}");
    // The report's two figures are each rounded to four decimals.
    let (floor, speed) = (row["floor_ms"].as_f64().unwrap(), report["copy_tb_s"].as_f64().unwrap());
    let bytes = (entries * 12 + 125_000 * (4 + 16)) as f64;
    assert!((floor * speed - bytes / 1e9).abs() <= 1e-4 * (floor + speed), "{report}");
}

#[test]
fn latency_reports_first_calls_and_small_calls() {
    let folder = small_suite();
    folder.ok("bench suite.json mm_chain --latency --dtype f32 --json out.json");
    let report: Value = serde_json::from_str(&folder.text("out.json")).unwrap();
    assert_eq!(report["rows"].as_array().unwrap().len(), 1);
    assert!(report["rows"][0]["cached_first_call_ms"]["fuselage"].is_f64());
    assert!(report["ms"]["fuselage call"].is_f64() && report["ms"]["fuselage call and read"].is_f64());
}

#[test]
fn a_bad_suite_is_refused_before_any_work() {
    let suite = |inputs: &str| {
        format!(r#"{{"dense": [{{"name": "w", "script": "X + Y", "inputs": {inputs}, "traffic": []}}]}}"#)
    };
    let folder = Folder::with(&[
        ("good.json", &suite(r#"{"X": [2, 2], "Y": 1}"#)),
        ("lacks.json", &suite(r#"{"X": [2, 2]}"#)),
        ("shapes.json", &suite(r#"{"X": [2, 2], "Y": [3, 3]}"#)),
        ("words.json", &suite(r#"{"X": "big"}"#)),
    ]);
    folder.refuses("bench good.json other", 1, "no workload `other`");
    folder.refuses("bench good.json --json none/out.json", 1, "cannot be written");
    folder.refuses("bench lacks.json", 1, "`Y`");
    folder.refuses("bench shapes.json", 1, "3 x 3");
    folder.refuses("bench words.json", 1, "[rows, cols]");
    for (pattern, script, words) in [
        (r#""other": {"kind": "stencil", "side": 2}"#, "sum(A)", "`p` is not among"),
        (r#""p": {"kind": "stencil", "side": 2}"#, "1", "does not read"),
        (r#""p": {"kind": "ring"}"#, "sum(A)", "`ring`"),
        (r#""p": {"kind": "uniform", "rows": 2, "cols": 2}"#, "sum(A)", "`per_row`"),
        (r#""p": {"kind": "stencil", "side": 4000000000}"#, "sum(A)", "too large"),
    ] {
        let workload = format!(
            r#"{{"name": "w", "pattern": "p", "script": "{script}", "inputs": {{}}, "traffic": []}}"#
        );
        let suite = format!(r#"{{"patterns": {{{pattern}}}, "sparse": [{workload}]}}"#);
        Folder::with(&[("suite.json", &suite)]).refuses("bench suite.json", 1, words);
    }
}

//! `fuselage bench`: the shape of its reports, and never the times in them.

use serde_json::Value;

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
    Folder::with(&[("suite.json", &suite.to_string())])
}

#[test]
fn every_dense_workload_is_checked_and_reported_in_both_types() {
    let folder = small_suite();
    let outcome = folder.run("bench suite.json --json out.json");
    assert!(outcome.status == Some(0) && outcome.err.contains("spmv_stencil"), "{}", outcome.err);
    let report: Value = serde_json::from_str(&folder.text("out.json")).unwrap();
    let rows = report["rows"].as_array().unwrap();
    assert!(report["card"].is_string() && report["copy_tb_s"].is_f64());
    assert_eq!((rows.len(), &rows[0]["dtype"], &rows[1]["dtype"]), (24, &"f32".into(), &"f64".into()));
    for row in rows {
        assert!(row["ms"]["fuselage"].is_f64() && row["first_call_ms"]["fuselage"].is_f64(), "{row}");
        assert!(
            row["floor_ms"].is_f64() && row["peak_scratch_bytes"].is_u64() && row["checked"] == true,
            "{row}"
        );
    }
    assert!(folder.ok("cache").contains("entries: 0\n"));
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
}

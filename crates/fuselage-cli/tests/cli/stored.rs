//! What the first release wrote and read. No file in `version-1/` may change.

use serde_json::Value;

use crate::{Folder, shipped};

fn stored(name: &str) -> String {
    shipped(&format!("crates/fuselage-cli/tests/cli/version-1/{name}"))
}

#[test]
fn result_files_are_read_and_written_as_they_always_were() {
    const DENSE: &str = "0.1,-2.5e-300,NaN\nInf,-0,12345678.9\n";
    const SINGLE: &str = "0.1,-0,NaN\nInf,-0,12345679\n";
    const SPARSE: &str = "0,0.1,0,0\n0,0,0,0\n-7,0,1e30,0\n";
    let folder = Folder::with(&[]);
    let dense =
        ["dense.npy", "dense.csv", "dense.csv.gz", "dense.tsv", "dense.mtx"].map(|name| (name, "f64", DENSE));
    let sparse = ["sparse.mtx", "sparse.npz", "sparse.libsvm"].map(|name| (name, "f64", SPARSE));
    for (name, dtype, cells) in dense.into_iter().chain(sparse).chain([("single.npy", "f32", SINGLE)]) {
        let line = format!("run --device cpu --dtype {dtype} -e 'R = X' 'X={}'", stored(name));
        assert_eq!(folder.ok(&format!("{line} --print R --out R={name}")), cells, "{name}");
        // The bytes of an archive are its library's to choose.
        if !name.ends_with('z') {
            assert_eq!(
                std::fs::read(folder.path(name)).unwrap(),
                std::fs::read(stored(name)).unwrap(),
                "{name}"
            );
        }
    }
}

/// Fails unless `new` has every field of `old`, with the same type. Lists are judged by their last items.
fn assert_has_fields(new: &Value, old: &Value, path: &str) {
    assert_eq!(std::mem::discriminant(new), std::mem::discriminant(old), "{path} was {old}, and is {new}");
    match (new, old) {
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(key, old)| assert_has_fields(&new[key], old, &format!("{path}.{key}")));
        }
        (Value::Array(new), Value::Array(old)) if let Some(old) = old.last() => {
            assert_has_fields(new.last().unwrap_or(&Value::Null), old, path);
        }
        _ => {}
    }
}

#[test]
fn a_stored_suite_runs_and_reports_keep_their_fields() {
    let folder = Folder::with(&[]);
    let plan = folder.ok("explain -e 'Z = A - colMeans(A)' A=csr:1000000x20 --memory-limit 16MiB --json");
    std::fs::write(folder.path("explain.json"), plan).unwrap();
    folder.ok(&format!(
        "bench '{}' --device cpu --dtype f32 --calls 1 --json bench.json",
        stored("suite.json")
    ));
    folder.ok(
        "run --device cpu --dtype f32 -e 'sum(X)' X=rand:8x2 --memory-limit 4M --roofline-json roofline.json",
    );
    for name in ["explain.json", "bench.json", "roofline.json"] {
        let old = serde_json::from_slice(&std::fs::read(stored(name)).unwrap()).unwrap();
        assert_has_fields(&serde_json::from_str(&folder.text(name)).unwrap(), &old, name);
    }
}

//! `explain`, `compile`, `cache` and `doctor`, none of which needs a GPU.

use std::io::Write;

use crate::Folder;

const CHAIN: &str = "-e 'R = t(X) %*% (w * (X %*% v))' X=1000000x256 w=1000000x1 v=256x1";

#[test]
fn explain_gives_text_json_and_graphviz() {
    let folder = Folder::with(&[]);
    let plan: serde_json::Value =
        serde_json::from_str(&folder.ok(&format!("explain {CHAIN} --json"))).unwrap();
    assert_eq!(plan["operators"].as_array().unwrap().len(), 1);
    assert_eq!(plan["operators"][0]["template"], "row");
    assert!(folder.ok(&format!("explain {CHAIN}")).contains("t(X)"));
    assert!(folder.ok(&format!("explain {CHAIN} --graphviz")).starts_with("digraph"));
    folder.refuses("explain -e 'X + Y' X=2x3 Y=4x5", 1, "4 x 5");
}

#[test]
fn a_file_is_explained_as_its_shape_and_storage() {
    let folder = Folder::with(&[]);
    folder.ok("run -e 'R = X' X=rand:30x4 --dtype f32 --out R=x.npy");
    let explain = |value: &str| folder.ok(&format!("explain -e 'sum(X)' X={value} --json"));
    assert!(explain("x.npy") == explain("f32:30x4") && explain("x.npy") != explain("30x4"));
}

#[test]
fn compile_writes_sources_beside_their_headers() {
    let folder = Folder::with(&[]);
    let paths = folder.ok(&format!("compile {CHAIN} --arch sm_90 --emit cu --out-dir new/out"));
    assert!(paths.lines().count() == 1 && paths.ends_with(".cu\n"), "{paths}");
    let source = folder.text(paths.trim());
    let headers: Vec<_> = source.lines().filter_map(|line| line.strip_prefix("#include ")).collect();
    assert!(source.starts_with("// R = t(X) %*% (w * (X %*% v))\n") && !headers.is_empty());
    assert!(headers.iter().all(|name| folder.path("new/out").join(name.trim_matches('"')).exists()));
    folder.refuses(&format!("compile {CHAIN} --arch fast --emit cu --out-dir out"), 2, "fast");
    folder.refuses(
        &format!("compile {CHAIN} --arch sm_90 --emit cu --out-dir out --templates none"),
        1,
        "none",
    );
}

#[test]
fn compile_fills_the_cache_and_clear_empties_it() {
    let folder = Folder::with(&[]);
    assert_eq!(folder.ok("cache path").trim(), folder.path("cache").to_str().unwrap());
    if std::env::var_os("FUSELAGE_CUDA_PATH").is_none() {
        // Written directly, so that the test harness does not hide it.
        return writeln!(std::io::stderr(), "skipped compiling: FUSELAGE_CUDA_PATH is not set").unwrap();
    }
    let path = folder.ok("compile -e 'X + 1' X=9x9 --arch sm_90 --emit cubin --out-dir out");
    assert!(std::fs::read(folder.path(path.trim())).unwrap().starts_with(b"\x7fELF"));
    assert!(folder.ok("cache").contains("entries: 1\n"));
    assert!(folder.ok("cache clear").contains("removed: 1"));
    assert!(folder.ok("cache info").contains("entries: 0\n"));
}

#[test]
fn doctor_fails_only_when_a_gpu_is_asked_for_and_cannot_run() {
    let folder = Folder::with(&[]);
    assert!(folder.ok("doctor").contains("NVRTC"));
    assert_eq!(folder.run("doctor --device cuda").status, folder.run("run -e 1 --device cuda").status);
}

#[test]
fn bash_completes_commands_and_options() {
    let folder = Folder::with(&[]);
    let script = folder.ok("completions bash");
    let complete = |words: &str| {
        let ask = r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _fuselage fuselage "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}""#;
        std::fs::write(
            folder.path("ask"),
            format!("{script}\nCOMP_WORDS=({words}); {ask}; echo ${{COMPREPLY[*]}}"),
        )
        .unwrap();
        std::process::Command::new("bash").arg(folder.path("ask")).output().unwrap().stdout
    };
    assert_eq!(complete("fuselage ex"), b"explain\n");
    assert_eq!(complete("fuselage solve cg --pre"), b"--precondition\n");
    folder.refuses("completions tcsh", 2, "zsh");
}

#[test]
fn explain_tells_the_arithmetic_and_the_peak_memory() {
    let folder = Folder::with(&[]);
    let explain = |matrix: &str, rank: u32, regroup: &str| -> serde_json::Value {
        let line = format!(
            "explain --json -e '{matrix} %*% x' U=100000x{rank} V=100000x{rank} x=100000x1 --regroup {regroup}"
        );
        serde_json::from_str(&folder.ok(&line)).unwrap()
    };
    let written = explain("cumsum(U %*% t(V))", 300, "never");
    let [tiled, regrouped] = ["never", "ALWAYS"].map(|regroup| explain("U %*% t(V)", 2, regroup));
    assert!(tiled["notes"][0].as_str().unwrap().contains("visits 1.0e10 cells"), "{tiled}");
    assert_eq!((&tiled["flops"], &tiled["peak_bytes"]), (&60_000_000_000u64.into(), &4_800_000.into()));
    assert_eq!(
        (&written["flops"], &written["peak_bytes"]),
        (&6_030_000_000_000u64.into(), &160_481_600_000u64.into())
    );
    assert_eq!((&regrouped["flops"], &regrouped["peak_bytes"]), (&800_000.into(), &4_800_016.into()));
    assert_eq!(regrouped["operators"][0]["flops"], 400_000);
    assert_eq!(regrouped["rewrites"][0], "`(U %*% t(V)) %*% x` is computed as `U %*% (t(V) %*% x)`");
    assert!(written["notes"][0].as_str().unwrap().contains("U %*% t(V)` stores 1.0e10 cells"), "{written}");
    folder.refuses("explain -e 1 --regroup often", 2, "checked, always or never");
}

#[test]
fn run_notes_what_the_author_may_not_have_meant() {
    let folder = Folder::with(&[]);
    let identity = folder.run("run --device cpu -e 'matrix(1, 2, 2) + 0.5 * diag(2)'");
    assert_eq!(identity.out, "2,2\n2,2\n");
    assert!(identity.err.contains("write `eye(n)`"), "{}", identity.err);
    // The note comes before the work, so it is there even if the work then does not fit.
    let vast = folder.run("run --device cpu -e 'a = seq(1, 3e6); E = exp(a - t(a)); sum(E %*% E > 1)'");
    assert!(vast.err.contains("stores 9.0e12 cells"), "{}", vast.err);
}

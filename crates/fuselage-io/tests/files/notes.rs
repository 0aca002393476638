//! Nothing that may be data is left out, shifted or guessed at without a note.

use fuselage_io::{Decimal, ReadOptions, Setting};

use crate::{read_with, shown};

/// Checks the matrix, and that there is one note with each of `words`.
#[track_caller]
fn check(name: &str, text: &str, change: fn(&mut ReadOptions), expected: &str, words: &[&str]) {
    let mut options = ReadOptions::default();
    change(&mut options);
    let contents = read_with(name, text, &options).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    let notes = contents.notes.clone();
    assert_eq!(shown(Ok(contents)), expected, "{text:?}");
    let are_found = words.iter().all(|words| notes.iter().any(|note| note.contains(words)));
    assert!(are_found && notes.len() == words.len(), "{text:?}: {notes:?}");
}

#[track_caller]
fn table(text: &str, expected: &str, words: &[&str]) {
    check("x.csv", text, |_| {}, expected, words);
}

#[test]
fn plain_files_get_no_note() {
    for text in ["1,2\n3,4\n", "a,b (kg)\n1,2\n\n3,4\n\n", "# a b\n1 2\n3 4", "\"1\",\"2\"\n\"3\",\"4\"\n"] {
        table(text, "1,2;3,4", &[]);
    }
    for header in ["#,%", "#a,b"] {
        table(&format!("{header}\n1,2\n3,4\n"), "1,2;3,4", &[]);
    }
    table(",0,1\n0,1,2\n1,3,4\n", "1,2;3,4", &["names of the rows"]);
    for top in ["# indices are one-based", "# values from 0.5, made with 0.24.1"] {
        check("x.svm", &format!("{top}\n1 1:5 2:6\n"), |_| {}, "5,6", &[]);
    }
}

#[test]
fn the_row_names_of_r_are_left_out() {
    for text in [
        "\"a\" \"b\"\n\"1\" 10 20\n\"2\" 30 40\n",
        "\"a\" \"b\"\n\"Mazda RX4\" 10 20\n\"y\" 30 40\n",
        "\"a\"\t\"b\"\n\"1\"\t10\t20\n\"2\"\t30\t40\n",
        "\"a\",\"b\"\n\"x\",10,20\n\"y\",30,40\n",
        "\"\" \"a\" \"b\"\n\"x\" 10 20\n\"y\" 30 40\n",
    ] {
        table(text, "10,20;30,40", &["names of the rows"]);
        check("x.csv", text, |options| options.header = Some(true), "10,20;30,40", &["names of the rows"]);
    }
    let text = "\"a\" \"b\"\n\"1\" 10 20\n\"2\" 30 40\n";
    check("x.csv", text, |options| options.skip_columns = &[1], "10,20;30,40", &["names of the rows"]);
    table("\"x\"\n\"1\" 10\n\"2\" NA\n", "10;NaN", &["names of the rows", "NaN"]);
}

#[test]
fn a_short_header_without_quotes_may_be_a_title_so_the_first_column_stays() {
    table("a b\n1 10 20\n2 30 40\n", "1,10,20;2,30,40", &["passed over", "--skip-columns 1"]);
    table("\"Sales, net\"\n\"1,234.5\",2\n", "1234.5,2", &["passed over"]);
}

#[test]
fn a_first_row_without_values_is_kept_below_a_header() {
    for text in [",a,b\n0,,\n1,2,3\n", ",a,b\nx,,\ny,2,3\n"] {
        table(text, "NaN,NaN;2,3", &["names of the rows", "NaN: 2"]);
    }
    for text in [",a,b\n0,,\n1,2,3\n", "id,a,b\nx,,\ny,2,3\n"] {
        check("x.csv", text, |options| options.skip_columns = &[1], "NaN,NaN;2,3", &["NaN: 2"]);
    }
    let skip_last = |options: &mut ReadOptions| options.skip_columns = &[3];
    check("x.csv", "a,b,id\n,,x\n2,3,y\n", skip_last, "NaN,NaN;2,3", &["NaN: 2"]);
    check("x.csv", ",,x\n2,3,y\n", skip_last, "2,3", &["passed over"]);
}

#[test]
fn lines_that_may_be_rows_are_left_out_with_a_note() {
    for (text, line) in [("v\n1\n\n3\n", 3), ("v\n\n1\n3\n", 2), ("1\n3\n\n", 3), ("1\r\n \r\n3\r\n", 2)] {
        table(text, "1;3", &[&format!("blank lines were left out, the first at line {line}")]);
    }
    for (text, line) in [("a,b\n2,5\n,\n", 3), (",\n2,5\n", 1), ("2\t5\n\t\n", 2), ("a\tb\n\t\n2\t5\n", 2)] {
        table(text, "2,5", &[&format!("bare separators were left out, the first at line {line}")]);
    }
    for text in ["# 1,4\n2,5\n", "2,5\n# 1,4\n"] {
        table(text, "2,5", &["start with `#`"]);
    }
}

#[test]
fn empty_last_columns_are_left_out_with_a_note() {
    for text in ["1.5,2,\n4,5,\n", "a;b;;\n1.5;2;;\n4;5;;\n"] {
        table(text, "1.5,2;4,5", &["follows column 2"]);
    }
}

#[test]
fn a_doubtful_first_line_gets_a_note_until_the_option_decides() {
    for first in ["5%,10%", "$5,$6", "1 kg,2 kg", "#DIV/0!,#REF!", "?,?", "n.a.,x"] {
        let text = format!("{first}\n1,2\n");
        table(&text, "1,2", &["line 1 was taken for a header"]);
        check("x.csv", &text, |options| options.header = Some(true), "1,2", &[]);
    }
    for (first, row) in
        [("\"2020\",\"2021\"", "2020,2021"), ("2020,2021", "2020,2021"), ("\"7\",\"5\"", "7,5")]
    {
        let (text, both) = (format!("{first}\n1.5,2\n"), format!("{row};1.5,2"));
        table(&text, &both, &["line 1 was read as numbers"]);
        check("x.csv", &text, |options| options.header = Some(false), &both, &[]);
    }
}

#[test]
fn the_advice_of_an_error_fits_the_table() {
    for (text, words) in [("a,b,c\n1,2\n", "3 names stand above it"), ("2024\nv\n1\n", "--skip-lines")] {
        let error = read_with("x.csv", text, &ReadOptions::default()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn libsvm_notes_its_first_index_and_what_it_drops() {
    for top in [
        "# Column indices are zero-based",
        "# 0-indexed",
        "# features start at 0.",
        "# indexing starts with zero",
        "# index base: 0",
    ] {
        let text = format!("{top}\n1 1:5\n");
        check("x.svm", &text, |_| {}, "5", &["--libsvm-base 0"]);
        check("x.svm", &text, |options| options.zero_based = Some(true), "0,5", &[]);
    }
    check("x.svm", "1 1:5\n1 0:6\n", |_| {}, "0,5;6,0", &["line 2 has the index 0"]);
    check("x.svm", "1 qid:-2 1:5\n", |_| {}, "5", &["qid"]);
    check("x.svm", "1 2:5 1:1 2:6\n", |_| {}, "1,11", &["summed: 1"]);
}

#[test]
fn an_option_for_all_inputs_is_noted_where_it_changes_a_file() {
    type Case = (&'static str, &'static str, fn(&mut ReadOptions), Option<&'static str>);
    let cases: [Case; 12] = [
        ("x.csv", "1,2\n", |options| options.skip_columns = &[2], Some("left out column 2")),
        ("x.csv", "1,2\n3,4\n", |options| options.header = Some(true), Some("left out line 1")),
        ("x.csv", "a,b\n3,4\n", |options| options.header = Some(true), None),
        ("x.csv", "1,2\n3,4\n", |options| options.header = Some(false), None),
        ("x.csv", "1,2\n3,4\n", |options| options.skip_lines = 1, Some("above line 2")),
        ("x.csv", "1.234;5\n", |options| options.decimal = Some(Decimal::Comma), Some("`1.234`")),
        ("x.csv", "1,234;5\n", |options| options.decimal = Some(Decimal::Point), Some("`1,234`")),
        ("x.csv", "1.234;5\n", |options| options.decimal = Some(Decimal::Point), None),
        ("x.svm", "1 1:5\n", |options| options.zero_based = Some(true), Some("empty column")),
        ("x.svm", "1 0:5\n", |options| options.zero_based = Some(true), None),
        ("x.svm", "1 1:5\n", |options| options.width = Some(3), Some("up to 3")),
        ("x.svm", "1 3:5\n", |options| options.width = Some(3), None),
    ];
    for (name, text, change, words) in cases {
        use Setting as S;
        let mut options = ReadOptions::default();
        change(&mut options);
        assert_eq!(read_with(name, text, &options).unwrap().notes, [""; 0], "{text:?}");
        options.shared =
            &[S::Header, S::SkipLines, S::SkipColumns, S::Decimal, S::LibsvmBase, S::LibsvmWidth];
        let notes = read_with(name, text, &options).unwrap().notes.join("\n");
        assert!(words.map_or(notes.is_empty(), |words| notes.contains(words)), "{text:?}: {notes}");
    }
}

//! Matrix Market and LIBSVM.

use fuselage_io::{Cells, Csr, ErrorKind, Indices, ReadOptions, Value};

use crate::{assert_refused, read, read_with, shown};

fn market(rest: &str) -> Result<fuselage_io::Contents, fuselage_io::Error> {
    read("a.mtx", format!("%%MatrixMarket matrix {rest}"))
}

#[test]
fn every_kind_of_matrix_market_file_reads_as_the_format_defines() {
    for (rest, expected) in [
        ("coordinate real general\n% note\n\n2 3 2\n2 3 12.\n\n1 1 -1.5D+1", "-15,0,0;0,0,12"),
        ("COORDINATE Integer Symmetric\r\n2 2 2\r\n1 1 5\r\n2 1 7\r\n", "5,7;7,0"),
        ("coordinate real symmetric\n2 2 1\n1 2 7\n", "0,7;7,0"),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 7\n", "0,-7;7,0"),
        ("coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", "0,1;1,1"),
        ("coordinate real general\t\t\n2\t2\t1\n2.0\t1e0\t3\t\n", "0,0;3,0"),
        ("coordinate real general\n2 1 0\n", "0;0"),
        ("array real general\n2 3\n1\n2\n3\n4\n5\n6\n", "1,3,5;2,4,6"),
        ("array integer symmetric\n2 2\n1\n2\n3\n", "1,2;2,3"),
        ("array real skew-symmetric\n3 3\n1\n2\n3\n", "0,-1,-2;1,0,-3;2,3,0"),
    ] {
        let outcome = market(rest);
        assert_eq!(matches!(outcome.as_ref().unwrap().value, Value::Dense(_)), rest.starts_with("array"));
        assert_eq!(shown(outcome), expected, "{rest:?}");
    }
}

#[test]
fn columns_are_sorted_duplicates_summed_and_zeros_kept() {
    let contents = market("coordinate real general\n3 3 5\n3 3 1\n1 2 0\n3 1 4\n3 3 2\n1 1 9\n").unwrap();
    let Value::Sparse(matrix) = contents.value else { panic!("coordinates are sparse") };
    let expected = (vec![0, 2, 2, 4], Indices::U32(vec![0, 1, 0, 2]), Cells::F64(vec![9.0, 0.0, 4.0, 3.0]));
    assert_eq!(
        (matrix.starts(), matrix.columns(), matrix.values()),
        (&expected.0[..], &expected.1, &expected.2)
    );
}

#[test]
fn columns_beyond_32_bits_get_64() {
    let contents = market("coordinate real general\n1 5000000000 1\n1 5000000000 2\n").unwrap();
    let Value::Sparse(matrix) = contents.value else { panic!("coordinates are sparse") };
    assert_eq!(matrix.columns(), &Indices::U64(vec![4_999_999_999]));
}

#[test]
fn indices_of_every_length_are_read() {
    for length in 1..=19 {
        let index = &"9081726354987654321"[..length];
        assert_eq!(
            read("a.svm", format!("1 {index}:0.50000000")).unwrap().value.shape().1.to_string(),
            index
        );
    }
    assert_refused(read("a.svm", "1 99999999999999999999:1"), "line 1, column 2");
}

#[test]
fn a_width_that_some_format_could_not_hold_is_refused() {
    let words = "1 x 9223372036854775808 overflows";
    assert_refused(read("a.svm", "1 0:1 9223372036854775807:1"), words);
    assert_refused(market("coordinate real general\n1 9223372036854775808 0\n"), words);
    let mut options = ReadOptions::default();
    options.width = Some(1 << 63);
    assert_refused(read_with("a.svm", "1 1:1", &options), words);
    let made = Csr::new(1 << 63, vec![0, 0], Indices::U64(Vec::new()), Cells::F64(Vec::new()));
    assert!(made.unwrap_err().to_string().contains(words));
}

#[test]
fn bad_matrix_market_files_are_refused_at_their_line() {
    for (rest, words) in [
        ("coordinate complex general\n1 1 1\n1 1 1 2\n", "line 1, column 4: complex"),
        (
            "coordinate real general\n2 2 1\n\n3 1 1\n",
            "line 4, column 1: expected a row from 1 to 2, found 3",
        ),
        ("coordinate real general\n2 2 1\n1 0 1\n", "line 3, column 2"),
        ("coordinate real general\n2 2 1\n1 1\n", "line 3, column 3: expected a number, found nothing"),
        ("coordinate real general\n2 2 1\n1 1 1,5\n", "found `1,5`"),
        ("coordinate real general\n2 2 1\n1 1 1 2\n", "line 3, column 4"),
        ("coordinate real general\n2 2 999999999999\n1 1 1\n", "line 2: the sizes call for 999999999999"),
        ("coordinate real general\n2 2 1\n1 1 1\n2 2 1\n", "the file has 2"),
        ("coordinate real symmetric\n2 3 0\n", "must be square"),
        ("coordinate real symmetric\n2 2 2\n1 2 5\n2 1 5\n", "both (2, 1) and (1, 2)"),
        ("coordinate real skew-symmetric\n2 2 1\n1 1 5\n", "diagonal"),
        ("array real general\n2 2\n1\n2\n3\n", "the file has 3"),
        ("array real general\n", "ends before"),
    ] {
        assert_refused(market(rest), words);
    }
    assert_refused(read("a.mm", "2 2 0\n"), "line 1, column 1: expected the banner");
}

#[test]
fn declared_sizes_that_wrap_or_cannot_fit_are_refused() {
    for rest in [
        "coordinate real general\n4294967296 4294967296 0\n",
        "coordinate real general\n1000000000000000 1 0\n",
        "array real general\n4294967296 4294967296\n",
        "array real symmetric\n100000000 100000000\n",
    ] {
        assert_eq!(market(rest).unwrap_err().kind(), ErrorKind::TooLarge, "{rest}");
    }
}

#[test]
fn libsvm_indices_count_from_1_unless_a_0_appears() {
    assert_eq!(shown(read("a.svm", "1 1:5 3:7")), "5,0,7");
    assert_eq!(shown(read("a.svm", "1 0:5 2:7")), "5,0,7");
    let mut options = ReadOptions::default();
    (options.zero_based, options.width) = (Some(true), Some(5));
    assert_eq!(shown(read_with("a.svm", "1 1:5 3:7", &options)), "0,5,0,7,0");
    assert_refused(read_with("a.svm", "1 1:5\n1 5:7\n", &options), "line 2: the index 5");
    options.zero_based = Some(false);
    assert_refused(read_with("a.svm", "1 1:5\n1 0:7\n", &options), "line 2, column 2: the index 0");
}

#[test]
fn libsvm_gives_labels_and_passes_over_queries_and_comments() {
    let contents = read("a.libsvm", "# top\n+1 qid:3 2:4 1:.5 # doc 9:9\r\n\n-1\n2.5 2:1#x\n").unwrap();
    assert_eq!(contents.labels.as_ref().unwrap().cells(), &Cells::F64(vec![1.0, -1.0, 2.5]));
    assert_eq!(shown(Ok(contents)), "0.5,4;0,0;0,1");
    for (text, words) in [
        ("1 1:2\n1,2 1:2\n", "line 2, column 1: expected one label"),
        ("1,3 1:5\n", "several labels"),
        ("1,3,12 1:0.5 # a, b\n", "several labels"),
        ("1,5 1:0,5\n", "--decimal comma"),
        ("1:5 2:7\n", "line 1, column 1"),
        ("1 1:2 3\n", "line 1, column 3"),
        ("1 1:x\n", "`x`"),
        ("1 -1:2\n", "`-1:2`"),
        ("\n", "no rows"),
    ] {
        assert_refused(read("a.svm", text), words);
    }
}

#[test]
fn files_as_spreadsheets_and_people_save_them_give_the_clean_values() {
    let plain = "%%MatrixMarket matrix coordinate real general\n2 3 2\n1 1 0.5\n2 3 -7\n";
    let mut with_commas = ReadOptions::default();
    with_commas.decimal = Some(fuselage_io::Decimal::Comma);
    for (name, plain) in [("a.mtx", plain), ("a.svm", "1 1:0.5\n-1 3:-7\n")] {
        for (text, notes) in [
            (plain.replace(' ', ",").replace('\n', ",,\r\n"), 0),
            (plain.replace(' ', ", "), 0),
            (plain.replace(' ', ";"), 0),
            (plain.replace(' ', "\u{a0}"), 0),
            (format!("Flow matrix, 2024\nExported: today\n\n{plain}"), 1),
            (format!("sep=,\n{}", plain.replace(' ', ",")), 1),
            (format!("Here it is:\n```\n{plain}```\n"), 1),
        ] {
            let contents = read(name, &text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
            assert_eq!((contents.notes.len(), &*shown(Ok(contents))), (notes, "0.5,0,0;0,0,-7"), "{text:?}");
        }
        let european = plain.replace(' ', ";").replace('.', ",");
        assert_refused(read(name, &european), "--decimal comma");
        assert_eq!(shown(read_with(name, &european, &with_commas)), "0.5,0,0;0,0,-7");
    }
    assert_refused(read("a.mtx", plain.replace(' ', ",").replace("0.5", "\"0,5\"")), "line 3, column 3");
    assert_refused(read("a.mtx", plain.replace(' ', ",").replace("0.5", "0,5")), "line 3, column 4");
    for first in ["cat 1:5", "cat,1:5", "cat qid:1 1:5"] {
        assert_refused(read("a.svm", format!("{first}\n1 1:2\n")), "line 1, column 1: expected one label");
    }
}

#[test]
fn shuffled_entries_in_many_blocks_are_sorted_and_summed_in_the_files_order() {
    const COUNT: u64 = 60_000;
    for (side, symmetry) in [(700, "general"), (3001, "general"), (1500, "skew-symmetric")] {
        let mut text = format!("coordinate real {symmetry}\n{side} {side} {COUNT}\n");
        let mut expected = std::collections::BTreeMap::new();
        for index in 0..COUNT {
            // Rows of every length, many repeats, and values whose sum depends on their order.
            let drawn =
                index.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(17).wrapping_mul(index | 1) >> 8;
            let row = 1 + drawn % (side - 1);
            let (col, value) = (drawn / side % row.min(90), 0.1 * 7f64.powi((index % 23) as i32));
            text.push_str(&format!("{} {} {value:e}\n", row + 1, col + 1));
            *expected.entry((row, col)).or_insert(0.0) += value;
            if symmetry != "general" {
                *expected.entry((col, row)).or_insert(0.0) -= value;
            }
        }
        let Value::Sparse(matrix) = market(&text).unwrap().value else { panic!("coordinates are sparse") };
        let rows = (0..).zip(matrix.starts().windows(2));
        let entries =
            rows.flat_map(|(row, ends)| (ends[0] as usize..ends[1] as usize).map(move |at| (row, at)));
        let found = entries.map(|(row, at)| ((row, matrix.columns().get(at)), matrix.values().at(at)));
        assert!(found.eq(expected), "{side} {symmetry}");
    }
}

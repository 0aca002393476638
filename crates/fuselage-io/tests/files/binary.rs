//! `.npy` and `.npz`, from bytes laid out as NumPy and SciPy do.

use std::io::{Cursor, Write};

use bytemuck::cast_slice;
use fuselage_io::{Cells, ErrorKind, MatrixFile, Order, Value};
use zip::write::SimpleFileOptions;

use crate::{assert_refused, read, shown};

fn npy_in(fortran: &str, descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_in("False", descr, shape, data)
}

fn integers(values: &[i32]) -> Vec<u8> {
    npy("<i4", &format!("({},)", values.len()), cast_slice(values))
}

fn npz(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A 2 x 4 matrix.
fn scipy(format: &str, data: (&str, &[f64]), indices: &[(&str, &[i32])]) -> Vec<u8> {
    let mut members = vec![
        ("format", npy("|S3", "()", format.as_bytes())),
        ("shape", integers(&[2, 4])),
        ("data", npy("<f8", data.0, cast_slice(data.1))),
    ];
    members.extend(indices.iter().map(|&(name, values)| (name, integers(values))));
    npz(&members)
}

#[test]
fn every_number_type_reads_in_either_byte_order() {
    for (descr, data, expected) in [
        (">f8", &1.5f64.to_be_bytes()[..], "1.5"),
        (">f4", &1.5f32.to_be_bytes(), "1.5"),
        ("<f2", &[0, 0xbe], "-1.5"),
        (">f2", &[0x3e, 0], "1.5"),
        ("|i1", &[0xff], "-1"),
        ("|u1", &[0xff], "255"),
        (">i2", &[0xff, 0], "-256"),
        ("<u4", &[0, 0, 0, 0x80], "2147483648"),
        ("<i8", &(-7i64).to_le_bytes(), "-7"),
        ("|b1", &[1], "1"),
        #[cfg(target_arch = "x86_64")]
        ("<f16", &[0, 0, 0, 0, 0, 0, 0, 0xc0, 0, 0xc0, 9, 9, 9, 9, 9, 9], "-3"),
    ] {
        assert_eq!(shown(read("x.npy", npy(descr, "()", data))), expected, "{descr}");
    }
}

#[test]
fn narrow_floats_and_fortran_order_stay_as_stored() {
    let cells = [1f32, 2.0, 3.0, 4.0, 5.0, 6.0];
    let contents = read("x.npy", npy_in("True", "<f4", "(2, 3)", cast_slice(&cells))).unwrap();
    let Value::Dense(dense) = &contents.value else { panic!("arrays are dense") };
    assert_eq!((dense.order(), dense.cells()), (Order::ColumnMajor, &Cells::F32(cells.to_vec())));
    assert_eq!(shown(Ok(contents)), "1,3,5;2,4,6");
    assert_eq!(shown(read("x.npy", integers(&[1, 2]))), "1;2");
    assert_eq!(shown(read("x.npz", npz(&[("arr_0", integers(&[1, 2]))]))), "1;2");
}

#[test]
fn headers_that_lie_are_refused_before_anything_is_allocated() {
    let wraps = read("x.npy", npy("<f8", "(4294967296, 4294967296)", &[]));
    assert_eq!(wraps.unwrap_err().kind(), ErrorKind::TooLarge);
    for (bytes, words) in [
        (npy("<f8", "(1000000, 1000000)", &[0; 8]), "cut short"),
        (npy("<f8", "(1,)", &[0; 16]), "but 16 follow"),
        (npy("<f8", "(-1,)", &[]), "out of range"),
        (npy("<f8", "(1, 1, 1)", &[0; 8]), "at most 2 dimensions"),
        (npy("<c8", "(1,)", &[0; 8]), "complex"),
        (npy("|O", "(1,)", &[0; 8]), "not a number"),
        (npy("<U2", "(1,)", &[0; 8]), "not a float"),
        (npy("<f8", &"(".repeat(5000), &[]), "damaged"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "is over"),
        (b"1,2\n".to_vec(), "not a .npy file"),
    ] {
        assert_refused(read("x.npy", bytes), words);
    }
}

#[test]
fn an_archive_tells_the_size_of_its_arrays_unpacked() {
    let (folder, array) = (tempfile::tempdir().unwrap(), npy("<f8", "(1000,)", &[0; 8000]));
    let unpacked = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        MatrixFile::new(folder.path().join(name)).unwrap().unpacked_bytes()
    };
    let archive = npz(&[("a", array.clone()), ("b", array.clone())]);
    assert!(archive.len() < 1000);
    assert_eq!(unpacked("x.npz", &archive).unwrap(), Some(2 * array.len() as u64));
    assert_eq!(unpacked("x.csv", b"1,2").unwrap(), Some(3));
    assert_eq!(unpacked("x.csv.gz", b"").unwrap(), None);
    assert!(unpacked("x.npz", b"1,2").unwrap_err().to_string().contains("not a .npz file"));
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let archive = scipy("coo", ("(1,)", &[1.0]), &[("row", &[0]), ("col", &[0])]);
    for (name, bytes) in [("x.npy", integers(&[1, 2, 3])), ("x.npz", archive)] {
        assert!(read(name, &bytes).is_ok());
        (0..bytes.len()).for_each(|length| assert!(read(name, &bytes[..length]).is_err(), "{name} {length}"));
    }
}

#[test]
fn each_scipy_format_gives_the_same_matrix() {
    let three = ("(3,)", &[2.0, 1.0, 3.0][..]);
    for bytes in [
        scipy("csr", three, &[("indptr", &[0, 2, 3]), ("indices", &[1, 0, 1])]),
        scipy("csc", ("(3,)", &[1.0, 2.0, 3.0]), &[("indptr", &[0, 1, 3, 3, 3]), ("indices", &[0, 0, 1])]),
        scipy("coo", ("(4,)", &[1.0, 2.0, 1.0, 2.0]), &[("row", &[1, 0, 0, 1]), ("col", &[1, 1, 0, 1])]),
        scipy("bsr", ("(1, 2, 2)", &[1.0, 2.0, 0.0, 3.0]), &[("indptr", &[0, 1]), ("indices", &[0])]),
        scipy("dia", ("(2, 2)", &[1.0, 3.0, 9.0, 2.0]), &[("offsets", &[0, 1])]),
    ] {
        assert_eq!(shown(read("a.npz", bytes)), "1,2,0,0;0,3,0,0");
    }
    for (bytes, words) in [
        (scipy("csr", three, &[("indptr", &[0, 2, 3]), ("indices", &[1, 4, 1])]), "the index 4"),
        (scipy("csr", three, &[("indptr", &[0, 4, 3]), ("indices", &[1, 0, 1])]), "do not rise"),
        (scipy("csr", three, &[("indptr", &[0, 3]), ("indices", &[1, 0, 1])]), "do not fit"),
        (scipy("coo", three, &[("row", &[0, -1, 0]), ("col", &[1, 0, 1])]), "the index -1"),
        (scipy("coo", three, &[("row", &[0, 1, 0])]), "lacks the array `col`"),
        (npz(&[("a", integers(&[1])), ("b", integers(&[2]))]), "2 arrays"),
    ] {
        assert_refused(read("a.npz", bytes), words);
    }
}

#[test]
fn headers_are_read_in_each_spelling_of_python() {
    assert_eq!(shown(read("x.npy", npy("|u1", "(2L,)", &[1, 2]))), "1;2");
    assert_eq!(shown(read("x.npy", npy("|u1", "( 1L , 2L )", &[1, 2]))), "1,2");
    let with =
        |header: &str| [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[7]].concat();
    assert_eq!(shown(read("x.npy", with(r#"{"shape":(1,),u'descr':u'|u1',"fortran_order":False}"#))), "7");
    assert_refused(
        read("x.npy", with("{'descr': [('a', '|u1')], 'fortran_order': False, 'shape': ()}")),
        "records",
    );
    for shape in ["1", "(,)", "(1,,)", "(1 1)", "(1.0,)", "(1,"] {
        assert_refused(read("x.npy", npy("|u1", shape, &[7])), "damaged");
    }
}

/// A sparse archive with any shape and arrays.
fn archive(format: &str, shape: &[i32], arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    npz(&[&[("format", npy("|S3", "()", format.as_bytes())), ("shape", integers(shape))], arrays].concat())
}

#[test]
fn a_sparse_vector_is_a_column_and_coordinates_may_be_one_array() {
    let (data, positions) = (("data", integers(&[5, 7])), integers(&[2, 0]));
    for bytes in [
        archive("csr", &[3], &[data.clone(), ("indptr", integers(&[0, 2])), ("indices", positions.clone())]),
        archive("coo", &[3], &[data.clone(), ("row", integers(&[0, 0])), ("col", positions)]),
        archive("coo", &[3], &[data.clone(), ("coords", npy("|u1", "(1, 2)", &[2, 0]))]),
        archive("coo", &[3, 1], &[data.clone(), ("coords", npy("|u1", "(2, 2)", &[2, 0, 0, 0]))]),
        archive("coo", &[3, 1], &[data.clone(), ("coords", npy_in("True", "|u1", "(2, 2)", &[2, 0, 0, 0]))]),
    ] {
        assert_eq!(shown(read("a.npz", bytes)), "7;0;5");
    }
}

#[test]
fn diagonals_and_blocks_may_be_in_fortran_order() {
    let data = |shape, bytes: &[u8]| ("data", npy_in("True", "|u1", shape, bytes));
    let diagonals = [data("(2, 3)", &[1, 9, 2, 4, 3, 5]), ("offsets", integers(&[0, 1]))];
    assert_eq!(shown(read("a.npz", archive("dia", &[3, 3], &diagonals))), "1,4,0;0,2,5;0,0,3");
    let blocks = [
        data("(2, 2, 2)", &[1, 3, 5, 7, 2, 4, 6, 8]),
        ("indptr", integers(&[0, 2])),
        ("indices", integers(&[0, 1])),
    ];
    assert_eq!(shown(read("a.npz", archive("bsr", &[2, 4], &blocks))), "1,2,3,4;5,6,7,8");
}

#[test]
fn repeated_booleans_are_summed_with_a_note() {
    for (cols, expected, notes) in [([0, 0], "2,0", 1), ([0, 1], "1,1", 0)] {
        let arrays =
            [("data", npy("|b1", "(2,)", &[1, 1])), ("row", integers(&[0, 0])), ("col", integers(&cols))];
        let contents = read("a.npz", archive("coo", &[1, 2], &arrays)).unwrap();
        assert_eq!((contents.notes.len(), &*shown(Ok(contents))), (notes, expected));
    }
}

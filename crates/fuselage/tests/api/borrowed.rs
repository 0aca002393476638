//! Memory and streams of another library. A second engine plays that library.

use fuselage::ErrorKind::*;
use fuselage::{Borrowed, Device, Engine, Matrix, Order, Precision, Storage};

use crate::support::*;

on_each_device!(
    sums_do_not_depend_on_alignment,
    pitched_and_column_major_views_are_read_and_written_in_place,
    the_owners_stream_is_ordered_on_entry_and_exit,
    impossible_memory_is_refused,
    an_owner_lives_as_long_as_a_recording_or_binding_uses_its_memory,
);

/// A view of `owner` from a cell on, ordered with the stream of `library`.
fn view(library: &Engine, owner: &Matrix, first: u64, rows: u64, cols: u64) -> Borrowed {
    Borrowed::new(owner.address() + first * owner.storage().bytes(), rows, cols, owner.storage())
        .stream(library.stream())
}

fn borrow(engine: &Engine, memory: Borrowed) -> Matrix {
    // SAFETY: each test keeps its owner for longer than the view, and uses both from one thread.
    unsafe { engine.borrow(memory) }.unwrap()
}

fn sums_do_not_depend_on_alignment(device: Device) {
    for precision in [Precision::F64, Precision::F32] {
        let (library, engine) =
            (engine(device), Engine::with_options(&options(device).precision(precision)).unwrap());
        let given: Vec<_> = counting(300 * 256).into_iter().map(f64::sin).collect();
        let owner = library.zeros(300 * 256 + 1, 1, precision.storage()).unwrap();
        for script in ["rowSums(X)", "colSums(X)", "sum(X)", "X %*% t(X)"] {
            let program = engine.compile(script).unwrap();
            let [aligned, shifted] = [0, 1].map(|first| {
                owner.write_rows(first, &given).unwrap();
                let x = borrow(&engine, view(&library, &owner, first, 300, 256));
                cells(program.run(&[("X", (&x).into())]).unwrap().get("result").unwrap())
            });
            assert!(aligned == shifted, "{script} in {precision:?}");
        }
    }
}

fn pitched_and_column_major_views_are_read_and_written_in_place(device: Device) {
    let (library, engine) = (engine(device), engine(device));
    let owner = library.matrix(2, 5, &counting(10)).unwrap();
    let block = |first, order| borrow(&engine, view(&library, &owner, first, 2, 2).pitch(5).order(order));
    let (left, middle, right) =
        (block(0, Order::RowMajor), block(1, Order::RowMajor), block(3, Order::ColumnMajor));
    assert_eq!((cells(&left), cells(&right)), (vec![1.0, 2.0, 6.0, 7.0], vec![4.0, 9.0, 5.0, 10.0]));
    let program = engine.compile("R = X * 10").unwrap();
    assert_fails(program.run_into(&[("X", (&left).into())], &[("R", &middle)]), Argument, "overlaps");
    program.run_into(&[("X", (&left).into())], &[("R", &right)]).unwrap();
    left.write_rows(0, &[0.0; 4]).unwrap();
    assert_eq!(cells(&owner), [0.0, 0.0, 3.0, 10.0, 60.0, 0.0, 0.0, 8.0, 20.0, 70.0]);
    let spaced_row = borrow(&engine, view(&library, &owner, 2, 1, 2).pitch(5).order(Order::ColumnMajor));
    assert_eq!(apply(&engine, "X + 1", &spaced_row), [4.0, 9.0]);
    assert_eq!(cells(&spaced_row.transposed()), [3.0, 8.0]);
}

fn the_owners_stream_is_ordered_on_entry_and_exit(device: Device) {
    let (library, engine) = (engine(device), engine(device));
    let rows = if device == Device::Cpu { 1 << 10 } else { 1 << 25 };
    let owner = library.zeros(rows, 1, Storage::F64).unwrap();
    let x = borrow(&engine, view(&library, &owner, 0, rows, 1));
    let (add, double) = (library.compile("R = X + 1").unwrap(), engine.compile("R = X * 2").unwrap());
    for _ in 0..20 {
        add.run_into(&[("X", (&owner).into())], &[("R", &owner)]).unwrap();
        double.run_into(&[("X", (&x).into())], &[("R", &x)]).unwrap();
    }
    assert_eq!(apply(&library, "cbind(min(X), max(X))", &owner), [f64::from((1 << 21) - 2); 2]);
}

fn an_owner_lives_as_long_as_a_recording_or_binding_uses_its_memory(device: Device) {
    let (library, engine) = (engine(device), engine(device));
    let owner = library.matrix(2, 2, &counting(4)).unwrap();
    // SAFETY: the owner keeps its cells and its engine's stream alive, and nothing else uses them.
    let x = unsafe { engine.borrow_with_owner(view(&library, &owner, 0, 2, 2), owner) }.unwrap();
    let total = engine.zeros(1, 1, Storage::F64).unwrap();
    let bound = engine.compile("s = sum(X)").unwrap().bind(&[("X", (&x).into())], &[("s", &total)]).unwrap();
    drop(x);
    let recording = engine.capture(|| bound.launch()).unwrap();
    drop(bound);
    assert!(library.statistics().live_bytes > 0);
    recording.replay().unwrap();
    drop(recording);
    assert_eq!((library.statistics().live_bytes, total.scalar().unwrap()), (0, 10.0));
}

fn impossible_memory_is_refused(device: Device) {
    let engine = engine(device);
    let owner = engine.zeros(4, 4, Storage::F64).unwrap();
    // SAFETY: each of these is refused, or has no cells.
    let borrow = |memory| unsafe { engine.borrow(memory) };
    let at = |address| Borrowed::new(address, 2, 2, Storage::F64);
    assert_fails(borrow(at(0)), Argument, "null");
    assert_fails(borrow(at(owner.address() + 4)), Argument, "8 bytes");
    assert_fails(borrow(at(owner.address()).pitch(1)), Argument, "pitch");
    assert_fails(borrow(at(owner.address()).pitch(u64::MAX)), Limit, "overflows");
    assert_eq!(apply(&engine, "sum(X)", &borrow(Borrowed::new(0, 0, 2, Storage::F64)).unwrap()), [0.0]);
}

//! All pairs.

use std::collections::BTreeSet;

use fuselage_solvers::{Cell, Pairs, Products, Schedule};

use crate::*;

const CELLS: [Cell; 3] = [Cell::F16, Cell::Int8, Cell::F32];

fn self_check(engine: &Engine, vectors: u64, fields: u64, blocks: u64, cell: Cell) -> Pairs {
    Pairs::self_check(engine, Schedule::new(vectors, Some(blocks)).unwrap(), fields, cell).unwrap()
}

/// All products, by rows.
fn gather(mut pairs: Pairs) -> fuselage_solvers::Result<Vec<f64>> {
    let side = pairs.schedule().vectors();
    let mut all = vec![f64::NAN; (side * side) as usize];
    let sink =
        |products: Products| products.mirrored().for_each(|(i, j, cell)| all[(i * side + j) as usize] = cell);
    pairs.products(sink, |_| {}).map(|_| all)
}

#[test]
fn the_schedule_meets_each_pair_of_blocks_once() {
    for blocks in 1..12 {
        let schedule = Schedule::new(29, Some(blocks)).unwrap();
        let met =
            BTreeSet::from_iter(schedule.pairs().map(|(left, right)| (left.min(right), left.max(right))));
        assert_eq!([met.len(), schedule.pairs().len()], [(blocks * (blocks + 1) / 2) as usize; 2]);
        assert!((0..blocks).flat_map(|block| schedule.block(block).unwrap()).eq(0..29));
    }
    assert!(Schedule::new(9, Some(4)).unwrap().pairs().skip(4).eq([
        (0, 1),
        (1, 2),
        (2, 3),
        (3, 0),
        (0, 2),
        (1, 3)
    ]));
}

#[test]
fn the_checksums_match_in_every_type_and_count_of_blocks() {
    for engine in engines() {
        let on_gpu = engine.device() != Device::Cpu;
        let checksum = |vectors, fields, blocks, cell| {
            self_check(&engine, vectors, fields, blocks, cell).run(1, |_| {}).unwrap().checksum
        };
        for (cell, blocks) in CELLS.into_iter().flat_map(|cell| [1, 2, 3, 8].map(|blocks| (cell, blocks))) {
            assert_eq!(checksum(100, 1000, blocks, cell), 19630468, "{cell}, {blocks} blocks");
            if on_gpu || (cell, blocks) == (Cell::F32, 3) {
                assert_eq!(checksum(1000, 4096, blocks, cell), 223892408631, "{cell}, {blocks} blocks");
            }
        }
        for (cell, blocks) in CELLS.into_iter().zip([1, 4, 7]).filter(|_| on_gpu) {
            assert_eq!(checksum(4000, 90000, blocks, cell), 1089999826774532, "{cell}, {blocks} blocks");
        }
    }
}

#[test]
fn iterations_multiply_the_checksum_and_single_pairs_add_up_to_it() {
    for engine in engines() {
        let (mut pairs, mut last) = (self_check(&engine, 100, 1000, 4, Cell::Int8), None);
        let parts =
            pairs.schedule().pairs().map(|(left, right)| pairs.run_pair(left, right).unwrap().checksum);
        assert_eq!(parts.sum::<u64>(), 19630468);
        let tally = pairs.run(3, |progress| last = Some(progress)).unwrap();
        assert_eq!(
            (tally.checksum, tally.operations),
            (3 * 19630468, 3.0 * 10.0 * 2.0 * 25.0 * 25.0 * 1000.0)
        );
        assert!(last.is_some_and(|last| last.done == last.total));
    }
}

#[test]
fn the_products_of_given_vectors_are_exact_where_the_type_is() {
    for engine in engines() {
        let (vectors, fields) = (19, 1100);
        let values = Vec::from_iter(noise(3, vectors * fields).iter().map(|value| (value * 50.0).floor()));
        let matrix = engine.matrix(vectors, fields, &values).unwrap();
        let wanted = product(&values, &cells(&matrix.transposed()), fields as usize);
        for (cell, blocks) in CELLS.into_iter().zip([None, Some(4), Some(19)]) {
            assert_eq!(
                gather(Pairs::of_rows(&engine, &matrix, blocks, cell).unwrap()).unwrap(),
                wanted,
                "{cell}"
            );
        }
        let long = engine.matrix(1, 3001, &[127.0; 3001]).unwrap();
        assert_eq!(
            gather(Pairs::of_rows(&engine, &long, None, Cell::Int8).unwrap()).unwrap(),
            [3001.0 * 127.0 * 127.0]
        );
        let fine = column(&engine, &[1.0 + 0.5f64.powi(20), 1.0]);
        assert_eq!(
            gather(Pairs::of_rows(&engine, &fine, None, Cell::F32).unwrap()).unwrap()[1],
            1.0 + 0.5f64.powi(20)
        );
    }
}

#[test]
fn blocks_keep_the_products_within_the_memory_limit() {
    for engine in engines_with(Options::new().memory_limit(100 << 20))
        .iter()
        .filter(|engine| engine.device() != Device::Cpu)
    {
        let run = |blocks| {
            Pairs::self_check(engine, Schedule::new(8000, Some(blocks))?, 1, Cell::F16)?.run(1, |_| {})
        };
        assert_fails(run(1), "out of memory");
        let (pairs, sum, squares) =
            (8000 * 7999 / 2, (0..8000).sum::<u64>(), (0..8000).map(|i| i * i).sum::<u64>());
        assert_eq!(run(4).unwrap().checksum, pairs + (sum * sum - squares) / 2);
    }
}

#[test]
fn what_does_not_fit_is_refused() {
    for engine in engines() {
        let of = |cells: &[f64], cell| {
            gather(Pairs::of_rows(&engine, &engine.matrix(2, cells.len() as u64 / 2, cells)?, None, cell)?)
        };
        assert_fails(of(&[1.0, 2.0, 0.5, 4.0], Cell::Int8), "0.5 in row 2, column 1 does not fit int8");
        assert_fails(of(&[1.0, 128.0], Cell::Int8), "128 in row 2");
        assert_fails(of(&[1e5, 1.0], Cell::F16), "does not fit f16");
        assert_fails(of(&vec![-128.0; 2 << 17], Cell::Int8), "overflow");
        assert_fails(of(&[], Cell::F32), "fields, not 0");
        assert_fails(
            Pairs::self_check(&engine, Schedule::new(2, None).unwrap(), 1 << 25, Cell::F16),
            "16777216 fields",
        );
        assert_fails(self_check(&engine, 4, 4, 2, Cell::F32).run_pair(0, 2), "no block 2");
        assert_fails(self_check(&engine, 4, 4, 2, Cell::F32).run(0, |_| {}), "0 iterations");
        assert_fails(
            self_check(&engine, 1 << 30, 1 << 20, 1 << 26, Cell::F32).run(1, |_| {}),
            "the vectors need",
        );
    }
    assert_fails(Schedule::new(0, None), "not 0");
    assert_fails(Schedule::new(3, Some(4)), "from 1 to 3 blocks");
}

//! Whole operators against plain loops, on shapes at the edges of vectors, blocks, tiles and tasks.

use fuselage_plan::Role;

use super::{Bound, Matrix, Random, identical, levels, run};
use crate::real::Real;
use crate::{Cpu, Error};

fn shapes() -> Vec<(usize, usize)> {
    let mut random = Random(2);
    let mut shapes = vec![(1, 1), (1, 5000), (5000, 1), (30_001, 10), (3, 100_001), (700, 130), (20, 4100)];
    shapes.extend((0..24).map(|_| (2 + random.below(150), 2 + random.below(140))));
    shapes
}

pub(super) fn assert_close<T: Real>(results: &[f64], expected: &[f64], what: &str) {
    let tolerance = if size_of::<T>() == size_of::<f64>() { 1e-11 } else { 2e-5 };
    assert_eq!(results.len(), expected.len(), "{what}");
    for (index, (&result, &expected)) in results.iter().zip(expected).enumerate() {
        let near = (result - expected).abs() <= tolerance * expected.abs();
        assert!(near || identical(result, expected), "{what}: cell {index} is {result}, not {expected}");
    }
}

fn sum(cells: &[f64]) -> f64 {
    cells.iter().sum()
}

fn variance(cells: &[f64]) -> f64 {
    let mean = sum(cells) / cells.len() as f64;
    cells.iter().map(|cell| (cell - mean).powi(2)).sum::<f64>() / (cells.len() - 1) as f64
}

fn greatest(cells: &[f64]) -> f64 {
    cells.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn check_aggregates<T: Real>() {
    type Definition = fn(&[f64]) -> f64;
    let definitions: [([&str; 3], Definition); 4] = [
        (["sum", "rowSums", "colSums"], sum),
        (["mean", "rowMeans", "colMeans"], |cells| sum(cells) / cells.len() as f64),
        (["var", "rowVars", "colVars"], variance),
        (["max", "rowMaxs", "colMaxs"], greatest),
    ];
    for (rows, cols) in shapes() {
        let mut random = Random(3);
        let x = Matrix::<T>::new(rows, cols, |_, _| -0.5 - random.unit());
        let all: Vec<f64> = x.cells.iter().map(|cell| cell.wide()).collect();
        let turned = Matrix::<f64>::new(cols, rows, |col, row| x.at(row, col)).cells;
        // A transposed operand makes tiles narrow, so that a tall matrix has several of them.
        let y = Matrix::<T>::new(cols, rows, |col, row| x.at(row, col));
        let cells = if rows > cols && cols > 100 { "(X + t(Y)) / 2" } else { "X" };
        for ([full, by_row, by_column], definition) in definitions {
            let script = format!("Z = {cells}; a = {full}(Z); b = {by_row}(Z); c = {by_column}(Z)");
            let lines = [&all[..]].into_iter().chain(all.chunks(cols)).chain(turned.chunks(rows));
            let expected: Vec<f64> = lines.map(definition).collect();
            for cpu in levels() {
                let what = format!("{script} on {rows} x {cols} with {cpu:?}");
                assert_close::<T>(&run(&cpu, &script, &[("X", &x), ("Y", &y)]), &expected, &what);
            }
        }
    }
}

#[test]
fn aggregates_match_plain_loops_along_every_axis() {
    check_aggregates::<f64>();
    check_aggregates::<f32>();
}

#[test]
fn broadcasts_and_transposes_reach_the_right_cells() {
    let mut random = Random(4);
    for (rows, cols) in shapes() {
        let [x, y, u, v] =
            [(rows, cols), (cols, rows), (rows, 1), (1, cols)].map(|(m, n)| random.matrix::<f64>(m, n));
        let cell = |i, j| (x.at(i, j) - u.at(i, 0)) * v.at(0, j).sqrt() + y.at(j, i);
        let expected = Matrix::<f64>::new(rows, cols, cell).cells;
        for cpu in levels() {
            let results =
                run(&cpu, "(X - u) * sqrt(v) + t(Y)", &[("X", &x), ("Y", &y), ("u", &u), ("v", &v)]);
            assert!(results == expected, "{rows} x {cols} with {cpu:?}");
        }
    }
}

fn check_products<T: Real>() {
    let mut random = Random(5);
    let mut sizes = vec![(5000, 54, 1), (1000, 128, 4), (270, 20, 270), (5, 9000, 30), (4200, 20, 20)];
    sizes.extend((0..40).map(|_| (1 + random.below(90), 1 + random.below(140), 1 + random.below(18))));
    for (rows, inner, cols) in sizes {
        let (x, v) = (random.matrix::<T>(rows, inner), random.matrix::<T>(inner, cols));
        let q = Matrix::<f64>::new(rows, cols, |i, j| (0..inner).map(|k| x.at(i, k) * v.at(k, j)).sum());
        let r = Matrix::<f64>::new(inner, cols, |k, j| (0..rows).map(|i| x.at(i, k) * q.at(i, j)).sum());
        let turned = Matrix::<f64>::new(cols, inner, |j, k| r.at(k, j));
        for (script, expected) in [("X %*% V", q), ("t(X) %*% (X %*% V)", r), ("t(X %*% V) %*% X", turned)] {
            for cpu in levels() {
                let what = format!("{script} on {rows} x {inner} x {cols} with {cpu:?}");
                assert_close::<T>(&run(&cpu, script, &[("X", &x), ("V", &v)]), &expected.cells, &what);
            }
        }
    }
}

#[test]
fn products_match_plain_loops() {
    check_products::<f64>();
    check_products::<f32>();
}

#[test]
fn positions_and_nan_survive_every_merge() {
    let script =
        "a = rowIndexMax(X); b = rowLastIndexMax(X); c = rowIndexMin(-X); d = max(X); e = rowMins(-X)";
    let mut random = Random(6);
    for cols in [2, 9, 17, 300, 1025, 9000, 600_000] {
        let first = random.below(cols - 1);
        let last = first + 1 + random.below(cols - first - 1);
        let (early, late) = ((first + 1) as f64, (last + 1) as f64);
        for (peak, last_wins) in [(5.0, late), (f64::NAN, early)] {
            let x =
                Matrix::<f64>::new(1, cols, |_, col| if col == first || col == last { peak } else { 1.0 });
            for cpu in levels() {
                let expected = [early, last_wins, early, peak, -peak];
                assert_close::<f64>(&run(&cpu, script, &[("X", &x)]), &expected, &format!("{cols} columns"));
            }
        }
    }
}

#[test]
fn sums_of_products_and_products_of_many_tasks_match_plain_loops() {
    let script =
        "a = sum(X * Y); b = rowSums(X * Y * X); c = colMeans(Y ^ 2); d = prod(1 + X / 1e6); e = min(Y)";
    let mut random = Random(11);
    for (rows, cols) in [(37, 5), (3, 4100), (20_001, 11)] {
        let (x, y) = (random.matrix::<f64>(rows, cols), random.matrix::<f64>(rows, cols));
        let mut expected = vec![x.cells.iter().zip(&y.cells).map(|(x, y)| x * y).sum()];
        expected.extend((0..rows).map(|i| (0..cols).map(|j| x.at(i, j).powi(2) * y.at(i, j)).sum::<f64>()));
        expected.extend((0..cols).map(|j| (0..rows).map(|i| y.at(i, j).powi(2)).sum::<f64>() / rows as f64));
        expected.push(x.cells.iter().map(|x| 1.0 + x / 1e6).product());
        expected.push(y.cells.iter().copied().fold(f64::INFINITY, f64::min));
        for cpu in levels() {
            let results = run(&cpu, script, &[("X", &x), ("Y", &y)]);
            assert_close::<f64>(&results, &expected, &format!("{rows} x {cols} with {cpu:?}"));
        }
    }
}

#[test]
fn long_f32_sums_lose_little() {
    let tenths = Matrix::<f32>::new(200_000, 2, |_, _| 0.1);
    let ones = Matrix::<f32>::new((1 << 23) + 1, 2, |_, _| 1.0);
    assert_eq!(run(&Cpu::new(Some(2)).unwrap(), "sum(X)", &[("X", &ones)]), [16_777_218.0]);
    for cpu in levels() {
        let results = run(&cpu, "a = sum(X); b = colSums(X); c = t(X) %*% X", &[("X", &tenths)]);
        let expected = [4e4, 2e4, 2e4, 2e3, 2e3, 2e3, 2e3];
        assert!(results.iter().zip(expected).all(|(x, y)| (x / y - 1.0).abs() < 1e-5), "{results:?}");
    }
}

#[test]
fn a_large_mean_costs_a_variance_no_digits() {
    let mut random = Random(7);
    let small = Matrix::<f64>::new(300_000, 2, |_, _| random.below(1000) as f64 / 8.0);
    let large = Matrix::<f64>::new(300_000, 2, |row, col| small.at(row, col) + 1e13);
    let script = "a = var(X); b = colVars(X)";
    for cpu in levels() {
        assert_close::<f64>(
            &run(&cpu, script, &[("X", &large)]),
            &run(&cpu, script, &[("X", &small)]),
            script,
        );
        assert_eq!(run(&cpu, "rowVars(X)", &[("X", &Matrix::<f64>::row(&[2f64.powi(600); 3]))]), [0.0]);
    }
}

#[test]
fn a_product_and_a_sum_round_twice() {
    let a = Matrix::<f64>::row(&[1.0 + 2f64.powi(-27); 20]);
    let c = Matrix::<f64>::row(&[-1.0 - 2f64.powi(-26); 20]);
    for cpu in levels() {
        assert_eq!(run(&cpu, "a * a + c", &[("a", &a), ("c", &c)]), [0.0; 20]);
    }
}

#[test]
fn outputs_may_lie_on_inputs() {
    let cpu = Cpu::new(Some(2)).unwrap();
    let mut random = Random(8);
    let (x, y) = (random.matrix::<f64>(3000, 7), random.matrix::<f64>(3000, 7));
    let inputs = [("X", &x), ("Y", &y)];
    for script in
        ["A = X + Y; B = X * Y", "A = X - Y; B = X + 0 * Y", "A = X / rowSums(Y); B = X - rowMaxs(Y)"]
    {
        let expected = run(&cpu, script, &inputs);
        let (mut bound, buffers) = Bound::new(&cpu, script, &inputs, 0);
        let find = |role| bound.plan.buffers.iter().position(|buffer| buffer.role == role).unwrap();
        let mut results = Vec::new();
        for position in 0..2 {
            let input = fuselage_ir::InputId(position);
            assert!(bound.plan.may_alias(position, input), "{script}");
            bound.memory[find(Role::Output(position))] = bound.memory[find(Role::Input(input))];
            results.push(find(Role::Input(input)));
        }
        // SAFETY: `buffers` lives on.
        unsafe { bound.run(&cpu) };
        let results = results.iter().flat_map(|&buffer| &buffers[buffer][super::MARGIN..][..x.cells.len()]);
        assert!(results.eq(&expected), "{script}");
    }
}

#[test]
fn a_senseless_thread_count_is_refused() {
    for count in [0, usize::MAX] {
        assert!(matches!(Cpu::new(Some(count)), Err(Error::Argument(_))));
    }
}

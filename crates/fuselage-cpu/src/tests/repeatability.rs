//! What must not change a result, and what a warm call must not do.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use super::{Bound, Random, run, run_shifted};
use crate::Cpu;
use crate::real::Real;

/// Scripts over X, which is rows x inner, and V, which is inner x cols.
const CALLS: &[(&str, [usize; 3])] = &[
    ("a = sum(exp(X)); b = colSums(X * X); c = var(X); d = colVars(X)", [30_011, 37, 1]),
    ("a = rowSums(X); b = rowVars(X); c = mean(X)", [3, 400_009, 1]),
    ("t(X) %*% tanh(X %*% V / 50)", [20_003, 54, 3]),
    ("E = exp(X - rowMaxs(X)); R = E / rowSums(E)", [30_011, 10, 1]),
    ("X %*% V", [301, 203, 517]),
    ("X %*% V", [41, 20_011, 43]),
    ("X %*% V", [1, 9001, 301]),
    ("X %*% V", [257, 9001, 1]),
    ("t(X) %*% X", [20_011, 131, 1]),
];

fn check_bits<T: Real>() {
    let cpus = [1, 2, 3, 7].map(|threads| Cpu::new(Some(threads)).unwrap());
    let mut random = Random(9);
    for &(script, [rows, inner, cols]) in CALLS {
        let (x, v) = (random.matrix::<T>(rows, inner), random.matrix::<T>(inner, cols));
        let inputs = [("X", &x), ("V", &v)];
        let expected = run(&cpus[0], script, &inputs);
        for (shift, cpu) in [1, 2, 5, 11].into_iter().zip(&cpus) {
            let results = run_shifted(cpu, script, &inputs, shift);
            assert!(results == expected, "{script} on {rows} x {inner} x {cols}, {shift} cells off, {cpu:?}");
        }
    }
}

#[test]
fn bits_depend_on_neither_thread_count_nor_alignment() {
    check_bits::<f64>();
    check_bits::<f32>();
}

#[test]
fn many_threads_may_call_at_once() {
    let cpu = Cpu::new(Some(3)).unwrap();
    let (script, [rows, cols, _]) = CALLS[0];
    let inputs = [1, 2, 3, 4].map(|seed| Random(seed).matrix::<f64>(rows, cols));
    let expected = inputs.each_ref().map(|x| run(&cpu, script, &[("X", x)]));
    std::thread::scope(|scope| {
        for (x, expected) in inputs.iter().zip(&expected) {
            scope.spawn(|| (0..2).for_each(|_| assert_eq!(run(&cpu, script, &[("X", x)]), *expected)));
        }
    });
}

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

/// Counts the bytes that each thread allocates.
struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that a first and a second call allocate on the calling thread.
fn allocated(threads: usize, script: &str, rows: usize, cols: usize) -> [usize; 2] {
    let cpu = Cpu::new(Some(threads)).unwrap();
    let (bound, _buffers) = Bound::new(&cpu, script, &[("X", &Random(10).matrix::<f32>(rows, cols))], 0);
    [(); 2].map(|()| {
        let before = ALLOCATED.get();
        // SAFETY: `_buffers` lives on.
        unsafe { bound.run(&cpu) };
        ALLOCATED.get() - before
    })
}

#[test]
fn a_small_warm_call_allocates_nothing() {
    for script in ["exp(X) + 1", "sum(X * X)", "colVars(X)", "X / rowSums(X)", "t(X) %*% rowMaxs(X)"] {
        assert_eq!(allocated(4, script, 100, 10)[1], 0, "{script}");
    }
}

#[test]
fn working_memory_does_not_grow_with_the_longer_side() {
    for (rows, cols) in [(2, 1 << 19), (1 << 19, 2)] {
        let [first, _] = allocated(1, "a = rowVars(X); b = colVars(X); c = colSums(X)", rows, cols);
        assert!(first < 1 << 20, "{rows} x {cols} took {first} bytes");
    }
}

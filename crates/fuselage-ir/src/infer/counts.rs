//! What inference has learnt about the inputs' row counts: which must be equal, and which must keep their value.

use crate::{Argument, Dim, InputId, Shape};

/// A union-find over the inputs' row counts in one call. The lowest input of a class stands for it.
pub(super) struct Counts<'a> {
    arguments: &'a [Argument],
    parents: Vec<usize>,
    /// For each input that stands for a class, whether the class is fixed.
    pinned: Vec<bool>,
}

impl<'a> Counts<'a> {
    pub fn new(arguments: &'a [Argument]) -> Self {
        Self { arguments, parents: (0..arguments.len()).collect(), pinned: vec![false; arguments.len()] }
    }

    /// The value of `dim` in this call.
    pub fn of(&self, dim: Dim) -> u64 {
        dim.of(self.arguments)
    }

    fn root(&mut self, InputId(mut input): InputId) -> usize {
        while self.parents[input] != input {
            self.parents[input] = self.parents[self.parents[input]];
            input = self.parents[input];
        }
        input
    }

    /// Fixes `dim` at its value in this call, and returns that value.
    pub fn pin(&mut self, dim: Dim) -> u64 {
        if let Dim::Rows(input) = dim {
            let root = self.root(input);
            self.pinned[root] = true;
        }
        self.of(dim)
    }

    /// Requires two counts to be equal in every call. `None` if they differ in this one.
    pub fn unify(&mut self, a: Dim, b: Dim) -> Option<Dim> {
        if self.of(a) != self.of(b) {
            return None;
        }
        if let (Dim::Rows(a), Dim::Rows(b)) = (a, b) {
            let (a, b) = (self.root(a), self.root(b));
            let (low, high) = (a.min(b), a.max(b));
            self.parents[high] = low;
            self.pinned[low] |= self.pinned[high];
        } else {
            self.pin(a);
            self.pin(b);
        }
        Some(a)
    }

    /// The shape that two shapes broadcast to, if there is one.
    pub fn broadcast(&mut self, a: Shape, b: Shape) -> Option<Shape> {
        let mut join = |a, b| match (a, b) {
            (Dim::ONE, other) | (other, Dim::ONE) => Some(other),
            _ => self.unify(a, b),
        };
        Some(Shape { rows: join(a.rows, b.rows)?, cols: join(a.cols, b.cols)? })
    }

    /// `shape` in the light of all that has been learnt.
    pub fn resolve(&mut self, shape: Shape) -> Shape {
        let mut resolve = |dim| match dim {
            Dim::Fixed(_) => dim,
            Dim::Rows(input) => {
                let root = self.root(input);
                if self.pinned[root] { Dim::Fixed(self.of(dim)) } else { Dim::Rows(InputId(root)) }
            }
        };
        Shape { rows: resolve(shape.rows), cols: resolve(shape.cols) }
    }
}

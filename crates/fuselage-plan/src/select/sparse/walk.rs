//! Restates cellwise work for the stored entries of a pattern alone.

use fuselage_ir::{Dim, Func, Shape};

use crate::plan::memory::{Orientation, Subview};
use crate::select::expr::{Expr, ExprId, Exprs, Kind};
use crate::{MAX_GATHERED_WIDTH, Origin, PatternId};

impl Exprs<'_> {
    /// The cells of `root`, which broadcasts to the pattern's shape, at the pattern's entries.
    pub fn walk(&mut self, root: ExprId, pattern: PatternId) -> ExprId {
        let (root, full) = (self.settle(root), self.patterns[pattern].shape);
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            if self.walked.contains_key(&(id, pattern)) {
                pending.pop();
                continue;
            }
            let Expr { kind, args, shape, .. } = self[id].clone();
            let result = match kind {
                // Work on a vector is done once for each of its cells, and then gathered.
                Kind::Map(_) | Kind::Broadcast if shape == full || shape == Shape::SCALAR => {
                    let done = |arg: &ExprId| self.walked.get(&(*arg, pattern)).copied();
                    let Some(walked) = args.iter().map(done).collect::<Option<Vec<_>>>() else {
                        pending.extend(args);
                        continue;
                    };
                    if kind == Kind::Broadcast {
                        walked[0]
                    } else {
                        self.intern_entries(kind, walked, pattern)
                    }
                }
                Kind::Literal(_)
                | Kind::ScalarArg(_)
                | Kind::DimSize(_)
                | Kind::RowIndex
                | Kind::ColumnIndex => self.intern_entries(kind, Vec::new(), pattern),
                Kind::Random { .. } if shape == full => self.intern_entries(kind, Vec::new(), pattern),
                Kind::Lookup(probe) => {
                    let own = self[args[0]].entries.expect("a lookup reads values");
                    let whole = probe.origin == (0, 0) && shape == full;
                    let turns =
                        whole && probe.transposed && self.patterns[pattern].origin == Origin::Transposed(own);
                    let is_derived =
                        !matches!(self.patterns[own].origin, Origin::Input(_) | Origin::Transposed(_));
                    match self[args[0]].kind {
                        _ if whole && !probe.transposed && own == pattern => args[0],
                        input @ Kind::Input(_) if turns => self.intern_entries(input, Vec::new(), pattern),
                        _ if turns && is_derived => self.intern_entries(Kind::Moved, args, pattern),
                        Kind::SparseProduct
                            if whole
                                && self.patterns[own].shape
                                    == if probe.transposed { full.transposed() } else { full }
                                && !self.patterns.follows_from(pattern, own) =>
                        {
                            self.sparse_dot(args[0], probe.transposed, pattern)
                        }
                        _ => self.intern_entries(kind, args, pattern),
                    }
                }
                _ => match self.factors(id).filter(|_| shape == full) {
                    Some((left, right)) => self.dot(left, right, pattern),
                    None => self.intern_entries(Kind::Gather, vec![id], pattern),
                },
            };
            if let Some(name) = self.name(id) {
                self.suggest_name(result, name);
            }
            self.walked.insert((id, pattern), result);
        }
        self.walked[&(root, pattern)]
    }

    /// The cells of a product of sparse values, or of its transpose, at the entries of a mask.
    fn sparse_dot(&mut self, product: ExprId, transposed: bool, mask: PatternId) -> ExprId {
        let (left, right) = self.sparse_products[&product];
        let right = self.sparse_transpose(right);
        let mut args = [left, right].map(|rows| self.walk(rows, self.supports[&rows])).to_vec();
        if transposed {
            args.reverse();
        }
        self.intern_entries(Kind::SparseDot, args, mask)
    }

    /// `U` and `V`, if the expression is `U %*% t(V)` or a part of it.
    fn factors(&mut self, id: ExprId) -> Option<(ExprId, ExprId)> {
        let (product, subview) = self.base(id);
        let &(left, right) = self
            .products
            .get(&product)
            .filter(|_| subview.orientation != Orientation::Diagonal && subview.start == (None, None))?;
        let (left, right) = (self.settle(left), self.transpose(right));
        let rank = self[left].shape.cols;
        rank.fixed()?;
        let turned = subview.orientation == Orientation::Transposed;
        let shape = if turned { self[id].shape.transposed() } else { self[id].shape };
        let mut rows_of = |factor: ExprId, first: u64, rows: Dim| {
            self.subview(factor, Subview::at((first, 0)), Shape { rows, cols: rank })
        };
        let (left, right) =
            (rows_of(left, subview.origin.0, shape.rows), rows_of(right, subview.origin.1, shape.cols));
        Some(if turned { (right, left) } else { (left, right) })
    }

    fn dot(&mut self, left: ExprId, right: ExprId, pattern: PatternId) -> ExprId {
        let right = self.with_rows_together(right);
        let mut sum = None;
        for (first, cols) in gathered_parts(self[left].shape.cols) {
            let part = |factor: ExprId| {
                self.subview(factor, Subview::from_column(first), Shape { cols, ..self[factor].shape })
            };
            let args = [left, right].map(part).to_vec();
            let dot = self.intern_entries(Kind::Sddmm, args, pattern);
            sum = Some(
                sum.map_or(dot, |sum| self.intern_entries(Kind::Map(Func::Add), vec![sum, dot], pattern)),
            );
        }
        sum.expect("a product has an inner count")
    }

    /// A matrix whose rows are to be fetched for each entry. If a row's cells are strided, it is first copied.
    pub(super) fn with_rows_together(&mut self, matrix: ExprId) -> ExprId {
        let matrix = self.settle(matrix);
        let shape = self[matrix].shape;
        let apart = self.base(matrix).1.orientation == Orientation::Transposed && !shape.is_vector();
        if apart { self.intern(Kind::Broadcast, vec![matrix], shape) } else { matrix }
    }
}

/// The first column and the width of each part of a row that one operator can fetch.
pub(super) fn gathered_parts(width: Dim) -> impl Iterator<Item = (u64, Dim)> {
    let width = width.fixed().expect("gathered rows have a fixed width");
    let firsts = (0..width).step_by(MAX_GATHERED_WIDTH as usize);
    firsts.map(move |first| (first, Dim::Fixed((width - first).min(MAX_GATHERED_WIDTH))))
}

//! The patterns that a plan makes from other patterns.

use std::iter;

use fuselage_plan::{Origin, PatternId};

use crate::{CsrPattern, Index, Result};

impl CsrPattern {
    /// The pattern of this shape that `origin` makes of the patterns that `source` gives.
    ///
    /// # Panics
    /// If the origin is an input, or if the shapes do not fit it.
    pub fn derive<'a>(
        origin: &Origin,
        rows: u64,
        cols: u64,
        wide: bool,
        source: impl Fn(PatternId) -> &'a CsrPattern,
    ) -> Result<Self> {
        if wide {
            derive::<u64>(origin, rows, cols, &source)
        } else {
            derive::<u32>(origin, rows, cols, &source)
        }
    }
}

fn derive<'a, I: Index>(
    origin: &Origin,
    rows: u64,
    cols: u64,
    source: &dyn Fn(PatternId) -> &'a CsrPattern,
) -> Result<CsrPattern> {
    match *origin {
        Origin::Input(_) => panic!("an input's pattern is given, not derived"),
        Origin::Transposed(of) => Ok(source(of).transposed()?.0),
        Origin::Columns(of, first) => {
            let whole = source(of);
            CsrPattern::collect::<I, _>(rows, cols, |row| {
                let from_first = whole.columns_of(row).filter_map(move |col| col.checked_sub(first));
                from_first.take_while(move |&col| col < cols)
            })
        }
        Origin::Union(left, right) => {
            let (left, right) = (source(left), source(right));
            CsrPattern::collect::<I, _>(rows, cols, |row| merge(left.columns_of(row), right.columns_of(row)))
        }
        Origin::Cbind(ref parts) => {
            let place = |end: &mut u64, &part: &PatternId| {
                let (part, first) = (source(part), *end);
                *end += part.cols();
                Some((part, first))
            };
            let placed: Vec<_> = parts.iter().scan(0, place).collect();
            CsrPattern::collect::<I, _>(rows, cols, |row| {
                placed.iter().flat_map(move |&(part, first)| part.columns_of(row).map(move |col| first + col))
            })
        }
        Origin::Broadcast(of) => {
            let small = source(of);
            let (down, across) =
                (usize::from(small.rows() == rows), if small.cols() == cols { 1 } else { cols });
            let repeats = if down == 1 { across } else { across.saturating_mul(rows) };
            I::check(small.entries().saturating_mul(repeats), "entries")?;
            CsrPattern::collect::<I, _>(rows, cols, |row| {
                small.columns_of(row * down).flat_map(move |col| col..col + across)
            })
        }
        Origin::Diagonal => CsrPattern::collect::<I, _>(rows, cols, |row| {
            iter::once(row as u64).filter(move |&col| col < cols)
        }),
        Origin::Empty => CsrPattern::collect::<I, _>(rows, cols, |_| iter::empty()),
    }
}

/// The numbers of either of two ascending sequences.
fn merge(left: impl Iterator<Item = u64>, right: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    iter::from_fn(move || {
        let least = *left.peek().into_iter().chain(right.peek()).min()?;
        left.next_if_eq(&least);
        right.next_if_eq(&least);
        Some(least)
    })
}

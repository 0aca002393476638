//! How one pattern is made from others in one call. The host and a GPU follow the same recipes.

use fuselage_ir::{Argument, Storage};
use fuselage_plan::{FormulaId, Origin, Pattern, PatternId, Plan};

/// A pattern to be made, without its sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    /// Its row count.
    pub rows: u64,
    /// Its column count.
    pub cols: u64,
    /// Whether its indices have 64 bits.
    pub wide: bool,
    /// How it follows from its sources.
    pub method: Method,
}

/// How a pattern follows from source patterns, and from the cells of dense matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The transpose of one source.
    Transposed,
    /// Parts of the rows of one source. With none, of a source that stores every cell. With a dense column, the rows
    /// are those that it lists, from 1.
    Selected(Selection),
    /// The entries of either of two sources.
    Union,
    /// The sources side by side.
    Cbind,
    /// The sources, one above the other.
    Rbind,
    /// The places at which the product of two sources has a term.
    Product,
    /// The entries of one source, in the same order by rows.
    Reshaped,
    /// The cells of a dense matrix that are not 0.
    Nonzeros,
    /// The places that two dense columns list, from 1: the rows and the columns.
    Table,
}

/// Which part of which source row each row takes. What lies outside the source is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The source row of the first row.
    pub first_row: i64,
    /// The distance between the source rows of two rows: 1, -1 or 0.
    pub row_step: i64,
    /// The source column of the first column.
    pub first_col: i64,
    /// The least and the greatest `col - row` that is kept.
    pub band: (i64, i64),
    /// Whether the source has one column, which is repeated in all.
    pub stretches: bool,
    /// Whether the position of each entry in the source is wanted.
    pub keeps_sources: bool,
}

impl Selection {
    /// All of the source.
    pub const ALL: Self = Self {
        first_row: 0,
        row_step: 1,
        first_col: 0,
        band: (i64::MIN, i64::MAX),
        stretches: false,
        keeps_sources: false,
    };
}

/// The greatest position that cells of this storage may give. Beyond it, a cell may have been rounded to another.
pub fn max_position(storage: Storage) -> u64 {
    if storage == Storage::F64 { u64::MAX } else { 1 << f32::MANTISSA_DIGITS }
}

/// A pattern that a recipe has made, of type `P`, with arrays of type `A`.
#[derive(Debug, PartialEq)]
pub struct Derived<P, A> {
    /// The pattern.
    pub pattern: P,
    /// For a transpose, and a selection that keeps them: the position of each entry in the source.
    pub sources: Option<A>,
    /// For a table of `n` places: the `n` x `n` pattern whose row `e` lists those that fall on entry `e`.
    pub runs: Option<P>,
}

impl<P, A> From<P> for Derived<P, A> {
    fn from(pattern: P) -> Self {
        Self { pattern, sources: None, runs: None }
    }
}

impl Recipe {
    /// The recipe for one of a plan's patterns in a call. None for a pattern that comes with an input or with another.
    pub fn of(plan: &Plan, id: PatternId, arguments: &[Argument]) -> Option<Self> {
        let (Pattern { origin, shape, wide, .. }, selected) = (&plan.patterns[id.0], Method::Selected);
        let (rows, cols) = (shape.rows.of(arguments), shape.cols.of(arguments));
        let offset = |start: FormulaId| plan.formulas[start.0].value(arguments) as i64 - 1;
        let all = Selection { keeps_sources: origin.has_source_positions(), ..Selection::ALL };
        let method = match *origin {
            Origin::Input(_) | Origin::Runs(_) => return None,
            Origin::Block(_, row, col) => {
                selected(Selection { first_row: offset(row), first_col: col.map_or(0, offset), ..all })
            }
            Origin::Placed(_, row, col) => {
                selected(Selection { first_row: -offset(row), first_col: -offset(col), ..all })
            }
            Origin::Reversed(_) => selected(Selection { first_row: rows as i64 - 1, row_step: -1, ..all }),
            Origin::Gathered(..) | Origin::Full => selected(all),
            Origin::Band(_, low, high) => selected(Selection { band: (low, high), ..all }),
            Origin::Reshaped(_) => Method::Reshaped,
            Origin::Nonzeros(_) => Method::Nonzeros,
            Origin::Table(_) => Method::Table,
            Origin::Rbind(_) => Method::Rbind,
            Origin::Transposed(_) => Method::Transposed,
            Origin::Columns(_, first) => selected(Selection { first_col: first as i64, ..all }),
            Origin::Union(..) => Method::Union,
            Origin::Cbind(_) => Method::Cbind,
            Origin::Product(..) => Method::Product,
            Origin::Broadcast(source) => {
                let small = plan.patterns[source.0].shape;
                let (row_step, stretches) = ((small.rows == shape.rows).into(), small.cols != shape.cols);
                selected(Selection { row_step, stretches, ..all })
            }
            Origin::Diagonal => selected(Selection { band: (0, 0), ..all }),
            Origin::Empty => selected(Selection { band: (1, 0), ..all }),
        };
        Some(Self { rows, cols, wide: *wide, method })
    }

    /// Fails unless its indices can count its rows, its columns and so many entries.
    pub fn check(&self, entries: u64) -> crate::Result<()> {
        let counts = [(self.rows, "rows"), (self.cols, "columns"), (entries, "entries")];
        let check =
            |(count, what)| if self.wide { Ok(()) } else { <u32 as crate::Index>::check(count, what) };
        counts.into_iter().try_for_each(check)
    }
}

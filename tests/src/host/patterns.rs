//! The patterns of a plan in one call, and the values of its sparse inputs in the orders that it asks for.

use fuselage_ir::{Argument, InputId, Precision};
use fuselage_plan::{Format, FormatMemory, Given, Origin, PatternId, PatternMemory, Plan};
use fuselage_sparse::{CsrPattern, Derived, Error, Formatted, Indices, Recipe, Scheme};

use crate::Result;
use crate::data::{Cells, Data, Input};
use crate::reference::{self, Value};
use crate::sparse::{Form, Rows, Sparse};

/// Each pattern of a plan, as CSR and in its second format.
pub struct Patterns(Vec<(Derived<CsrPattern, Indices>, Formatted)>);

fn sparse_input<'a>(inputs: &[&'a Input], input: InputId) -> Result<&'a Sparse> {
    match inputs[input.0] {
        Input::Sparse(sparse) => Ok(sparse),
        _ => Err("the plan takes a dense input for a sparse one".into()),
    }
}

fn pattern_of(sparse: &Sparse, entries: &Rows) -> Result<CsrPattern> {
    let (rows, cols) = (sparse.data.rows as u64, sparse.data.cols as u64);
    if sparse.wide {
        return Ok(CsrPattern::from_rows(rows, cols, &entries.starts, &entries.columns, &entries.values)?.0);
    }
    let (starts, columns) = entries.narrow_indices();
    Ok(CsrPattern::from_rows(rows, cols, &starts, &columns, &entries.values)?.0)
}

/// The cells, by rows and as they are stored, of a value that a pattern is made from.
fn cells_of(plan: &Plan, given: Given, inputs: &[&Input], arguments: &[Argument]) -> Vec<f64> {
    match given {
        Given::Number(number) => vec![plan.formulas[number.0].value(arguments)],
        Given::Matrix(input) => {
            let value = Value::load(inputs[input.0], reference::Format::of(Precision::F64));
            value.cells.iter().map(|cell| cell.value).collect()
        }
    }
}

/// The sigma that the caller chose for the input that a pattern comes from.
fn sigma(plan: &Plan, inputs: &[&Input], origin: &Origin) -> u32 {
    match *origin {
        Origin::Input(input) => match inputs[input.0] {
            Input::Sparse(Sparse { form: Form::Sell(_, sigma), .. }) => *sigma,
            _ => 1,
        },
        Origin::Transposed(of) => sigma(plan, inputs, &plan.patterns[of.0].origin),
        _ => 1,
    }
}

impl Patterns {
    /// Works the patterns out, and checks what the plan claims of them.
    pub fn new(plan: &Plan, inputs: &[&Input], arguments: &[Argument]) -> Result<Self> {
        let mut made: Vec<(Derived<CsrPattern, Indices>, Formatted)> = Vec::new();
        for (index, pattern) in plan.patterns.iter().enumerate() {
            let (rows, cols) = (pattern.shape.rows.of(arguments), pattern.shape.cols.of(arguments));
            let derived = match &pattern.origin {
                &Origin::Input(input) => {
                    let sparse = sparse_input(inputs, input)?;
                    pattern_of(sparse, &sparse.entries())?.into()
                }
                Origin::Runs(table) => made[table.0].0.runs.clone().ok_or("a table has no runs")?.into(),
                origin => {
                    let recipe = Recipe::of(plan, PatternId(index), arguments).ok_or("no recipe")?;
                    let sources = Vec::from_iter(origin.sources().iter().map(|id| &made[id.0].0.pattern));
                    let cells = Vec::from_iter(
                        origin.cells().iter().map(|cells| cells_of(plan, cells.0, inputs, arguments)),
                    );
                    match CsrPattern::derive(
                        &recipe,
                        &sources,
                        &Vec::from_iter(cells.iter().map(Vec::as_slice)),
                        u64::MAX,
                    ) {
                        Err(Error::Position { operand, value, .. })
                            if let Some(fault) = origin.cells()[operand].1 =>
                        {
                            return Err(plan.faults[fault.0].error(value).into());
                        }
                        derived => derived?,
                    }
                }
            };
            let csr = &derived.pattern;
            let found = (csr.rows(), csr.cols(), csr.is_wide());
            assert_eq!(found, (rows, cols, pattern.wide), "the shape and index width of {pattern:?}");
            assert!(pattern.may_have_long_rows || csr.pieces().is_empty(), "{pattern:?} has a long row");
            let scheme = Scheme { format: pattern.format, sigma: sigma(plan, inputs, &pattern.origin) };
            let formatted = Formatted::new(csr, scheme)?;
            made.push((derived, formatted));
        }
        Ok(Self(made))
    }

    /// The places of the patterns, once `upload` has given an address to each of their arrays.
    pub fn place(
        &self,
        plan: &Plan,
        mut upload: impl FnMut(&[u8]) -> Result<u64>,
    ) -> Result<Vec<PatternMemory>> {
        let mut places = Vec::new();
        for ((Derived { pattern: csr, sources, .. }, formatted), pattern) in self.0.iter().zip(&plan.patterns)
        {
            let mut array =
                |present: bool, indices: &Indices| if present { upload(indices.bytes()) } else { Ok(0) };
            let is_sell = matches!(pattern.format, Format::Sell { .. });
            let pieces = Indices::U64(csr.pieces());
            places.push(PatternMemory {
                entries: csr.entries(),
                starts: array(true, csr.starts())?,
                columns: array(true, csr.columns())?,
                sources: sources.as_ref().map_or(Ok(0), |sources| array(true, sources))?,
                piece_count: pieces.len() as u64 / 2,
                pieces: array(true, &pieces)?,
                format: FormatMemory {
                    starts: array(
                        !matches!(pattern.format, Format::Csr | Format::Banded),
                        &formatted.starts,
                    )?,
                    columns: array(pattern.format != Format::Csr, &formatted.columns)?,
                    order: array(is_sell, &formatted.order)?,
                    lengths: array(is_sell, &formatted.lengths)?,
                    diagonals: formatted.diagonals,
                },
            });
        }
        Ok(places)
    }

    /// The number of entries of a pattern.
    pub fn entries(&self, pattern: PatternId) -> usize {
        self.0[pattern.0].0.pattern.entries() as usize
    }

    /// A sparse input's values for a buffer of `pattern`, as one row. A -0 stays, as it may in an earlier result.
    pub fn values(
        &self,
        pattern: PatternId,
        (inputs, input): (&[&Input], InputId),
        transposed: bool,
        formatted: bool,
    ) -> Result<Data> {
        let sparse = sparse_input(inputs, input)?;
        let entries = sparse.entries();
        let (mut csr, mut values) = (pattern_of(sparse, &entries)?, entries.values);
        if transposed {
            let (flipped, sources) = csr.transposed()?;
            (csr, values) = (flipped, sources.gather(&values)?);
        }
        let (claimed, format) = &self.0[pattern.0];
        assert!(csr == claimed.pattern, "an input's values are in a buffer of another pattern");
        if formatted {
            values = format.arrange(&csr, &values)?;
        }
        Ok(Data::new(1, values.len(), Cells::Listed(values)))
    }

    /// All cells of the matrix that has this pattern and this row of values.
    pub fn spread(&self, pattern: PatternId, values: &Data) -> Data {
        let csr = &self.0[pattern.0].0.pattern;
        let entries = Rows {
            starts: csr.starts().iter().collect(),
            columns: csr.columns().iter().collect(),
            values: (0..values.cols).map(|entry| values.at(entry)).collect(),
        };
        Data::new(csr.rows() as usize, csr.cols() as usize, Cells::Listed(entries.cells(csr.cols() as usize)))
    }
}

//! The statements of gathers, reshapes and random draws, which all templates share.

use fuselage_ir::{Dim, Precision, Storage, Term};
use fuselage_plan::{Ingredient, Position, StepId, StepOp, Take, Taking};

use super::{KernelBuilder, Section, Value, text};
use crate::launch::Parameter;

/// The cells that a lane has of one row.
pub(crate) struct Cells<'a> {
    /// The array that takes them.
    pub array: &'a str,
    pub layout: &'a str,
    pub row: &'a str,
    /// The column at which the layout starts.
    pub first: &'a str,
    /// The most cells of the layout that lie side by side.
    pub run: u64,
    /// Spells a number of cells, which divides `run`, as the template argument for one load.
    pub pack: &'a dyn Fn(u64) -> String,
}

impl KernelBuilder<'_> {
    /// The statement that gives a lane its cells of a `Take` or a `Random` step several at a time, if that is possible.
    pub fn source_row(&mut self, id: StepId, cells: &Cells) -> Option<String> {
        let (fused, &Cells { array, layout, first, run, pack, .. }) = (self.fused, cells);
        let row = if fused.steps[id.0].per_row { cells.row } else { "0" };
        let take = match fused.steps[id.0].op {
            StepOp::Random { draw, transposed: false } => {
                let (key, row) = self.draw(draw, row);
                return Some(format!("fl::draw<{}>({array}, {layout}, {key}, {row}, {first});", pack(run)));
            }
            StepOp::Take(take) => &fused.takes[take],
            _ => return None,
        };
        let source = self.operand(take.source, false);
        let (address, stride, most) = match &take.how {
            Taking::Rows(position) => {
                let offset = self.offset(id, take, position, take.source.shape.rows, row);
                (source.at(&offset, first), &*source.col_stride, source.facts.pack(run))
            }
            Taking::Reshaped if source.facts.is_packed => {
                let width = self.count(fused.steps[id.0].width, id, "width");
                (format!("{} + {row} * {width} + {first}", source.pointer), "1", source.facts.flat_pack(run))
            }
            Taking::Columns(_) | Taking::Reshaped => return None,
        };
        Some(format!("fl::load<{}>({array}, {layout}, {address}, {stride});", pack(most)))
    }

    /// One cell of a `Take` or a `Random` step.
    pub fn source_cell(&mut self, id: StepId, row: &str, col: &str) -> String {
        let (fused, step) = (self.fused, &self.fused.steps[id.0]);
        let along = |varies: bool, place: &str| if varies { format!("u64({place})") } else { "0".to_owned() };
        let (row, col) = (along(step.per_row, row), along(step.width != Dim::ONE, col));
        let take = match step.op {
            StepOp::Random { draw, transposed } => return self.drawn_cell(draw, transposed, &row, &col),
            StepOp::Take(take) => &fused.takes[take],
            _ => unreachable!("only these steps are found by position"),
        };
        let (source, shape) = (self.operand(take.source, false), take.source.shape);
        let address = match &take.how {
            Taking::Rows(position) => source.at(&self.offset(id, take, position, shape.rows, &row), &col),
            Taking::Columns(position) => source.at(&row, &self.offset(id, take, position, shape.cols, &col)),
            Taking::Reshaped => {
                let cell = format!("({row} * {} + {col})", self.count(step.width, id, "width"));
                if source.facts.is_packed {
                    format!("{} + {cell}", source.pointer)
                } else {
                    let width = self.count(shape.cols, id, "across");
                    source.at(&format!("({cell} / {width})"), &format!("({cell} % {width})"))
                }
            }
        };
        format!("fl::convert<real>(*({address}))")
    }

    /// One cell of a draw, or of its transpose.
    pub fn drawn_cell(&mut self, draw: usize, transposed: bool, row: &str, col: &str) -> String {
        let (row, col) = if transposed { (col, row) } else { (row, col) };
        let (key, row) = self.draw(draw, row);
        format!("fl::uniform<real>({key}, {row}, {col})")
    }

    fn count(&mut self, dim: Dim, id: StepId, role: &str) -> String {
        self.parameter(Parameter::Count(dim), "u64", format!("{role}_of{}", id.0))
    }

    /// The key of a draw, and its number for a row.
    fn draw(&mut self, draw: usize, row: &str) -> (String, String) {
        self.headers.insert("sources.cuh");
        let (position, draw) = (draw, &self.fused.draws[draw]);
        let key = self.parameter(Parameter::Key(draw.clone()), "u64", format!("key{position}"));
        let first = self.parameter(Parameter::Whole(draw.first_row), "u64", format!("first_row{position}"));
        (key, format!("{first} + {row}"))
    }

    /// The offset, from 0, of the row or column of a source that goes to `place`. The source has `count` of them.
    fn offset(&mut self, id: StepId, take: &Take, position: &Position, count: Dim, place: &str) -> String {
        let (name, terms) = (format!("offset_of{}", id.0), position.formula.terms());
        let head = format!("const auto {name} = [&](u64 place) {{");
        if self.statements.iter().any(|(_, line)| *line == head) {
            return format!("{name}({place})");
        }
        self.headers.insert("sources.cuh");
        self.line(Section::Once, head);
        let value = |term: usize| Value::Number(format!("term{term}"));
        for (at, &term) in terms.iter().enumerate() {
            let mut c_type = "double";
            let code = match term {
                Term::Literal(bits) => text::literal(f64::from_bits(bits), Precision::F64),
                Term::Map(func, args) => text::apply(func, args.map(value).iter()),
                Term::Leaf(Ingredient::Place) => "double(place)".to_owned(),
                Term::Leaf(Ingredient::Number(number)) => {
                    self.parameter(Parameter::Formula(number), "double", format!("number{}_of{}", at, id.0))
                }
                Term::Leaf(Ingredient::Cell(column)) => {
                    // A position that is only loaded needs no f64, which is slow on many GPUs.
                    let column = self.operand(take.columns[column], false);
                    if terms.len() == 1 && column.facts.cell_bytes < Storage::F64.bytes() {
                        c_type = "float";
                    }
                    format!("fl::convert<{c_type}>(*({}))", column.at("place", ""))
                }
            };
            self.line(Section::Once, format!("    const {c_type} term{at} = {code};"));
        }
        let last = value(terms.len() - 1).cell();
        let offset = match position.fault {
            None => format!("u64({last}) - 1"),
            Some(fault) => {
                let mut count = self.count(count, id, "count");
                if position.limit < u64::MAX {
                    count = format!("fl::lesser({count}, u64({}))", position.limit);
                }
                format!("fl::offset_of({last}, {count}, {})", self.fault(fault))
            }
        };
        self.line(Section::Once, format!("    return {offset};"));
        self.line(Section::Once, "};");
        format!("{name}({place})")
    }
}

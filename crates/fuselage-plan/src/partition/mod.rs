//! Splits a program by rows, into ordinary graphs that any back end can run.
//!
//! Values travel between the graphs by name. The program's inputs keep theirs, and every other name is new.
//! `forms` decides which values exist only in blocks, `states` makes aggregates mergeable, and `write` writes the
//! graphs.

mod carry;
mod forms;
mod index;
mod states;
mod write;

use fuselage_ir::{Error, Graph, InputId, NodeId, Op};

use crate::Signature;

/// How the caller takes an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    /// In one piece.
    Whole,
    /// In blocks of rows.
    InBlocks,
    /// In blocks if its rows are those of a split input, and else whole.
    AsItComes,
}

/// What to split.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The call, with the full size of each input.
    pub signature: &'a Signature<'a>,
    /// Whether each input is to be read in blocks. Blocks of the others are read only to go with these.
    pub split: &'a [bool],
    /// How each output is taken.
    pub outputs: &'a [Taken],
    /// Whether the outputs that come in blocks wait for last passes of their own, which have no states, and each pass
    /// that carries totals comes after its seeds.
    pub results_last: bool,
}

/// A program as steps that each need only whole values and one block of rows at a time.
#[derive(Clone, Debug)]
pub struct Split {
    /// The steps, in order.
    pub steps: Vec<Stage>,
    /// Counts of the unsplit program, which any graph may read.
    pub numbers: Vec<(String, f64)>,
    /// The name of the number of rows before the current block.
    pub offset: String,
    /// The name of the number of rows in the current block.
    pub block_rows: String,
    /// For each output of the program, the name of its value or of its blocks.
    pub outputs: Vec<String>,
    /// For each value that some step needs whole, the node that is the reason.
    pub reasons: Vec<(String, NodeId)>,
    /// The number inputs that say where a pass starts. Unlike a plan, a split holds only while they keep their values.
    pub pinned: Vec<InputId>,
}

/// The start of the message for an operation that needs more than a block at once.
pub fn refusal(op: Op) -> String {
    let subject = match op {
        Op::Input(_) => "an output without a sink".to_owned(),
        Op::Rows | Op::Gather => "this choice of rows".to_owned(),
        Op::Columns => "this choice of columns".to_owned(),
        Op::Replace => "replacing this block".to_owned(),
        _ => format!("`{}`", op.spelling().trim_end_matches(".index").trim_end_matches(".na.rm")),
    };
    format!("{subject} prevents a split by rows")
}

/// One step of a [`Split`].
#[derive(Clone, Debug)]
pub enum Stage {
    /// A graph that runs once, on whole values.
    Whole(Graph),
    /// A graph that runs on each block.
    Pass(Box<Pass>),
}

/// One scan of some rows. Its blocks may have any sizes, but none is empty unless it is the only one.
#[derive(Clone, Debug)]
pub struct Pass {
    /// The rows of all blocks together.
    pub rows: u64,
    /// The work on one block. Each of its outputs is a state, is gathered, or is a result.
    pub block: Graph,
    /// The inputs of `block` that are blocks of rows, each with the value that it is cut from.
    pub cuts: Vec<(String, String)>,
    /// For each cut, the rows of its value that come before the pass's first. All are 0 if the results come last.
    pub skipped: Vec<u64>,
    /// The outputs that are partial states, each with the name under which `merge` reads the next block's.
    pub states: Vec<(String, String)>,
    /// Joins the states of the rows before a block with those of the block. It should run in f64.
    pub merge: Option<Graph>,
    /// The running totals that each block takes over from the rows before it.
    pub carry: Option<Carry>,
    /// Whether its states are totals that a later pass carries. A caller that starts in the middle of the rows needs
    /// them for the rows before each start.
    pub is_seed: bool,
    /// The outputs whose blocks are stacked into whole values.
    pub gathered: Vec<String>,
    /// The outputs that are blocks of the program's results.
    pub results: Vec<String>,
}

/// What running totals hand from one block to the next.
#[derive(Clone, Debug)]
pub struct Carry {
    /// The inputs of the block that are totals of the earlier rows, each with the output that is the block's own total.
    /// Before the first row they are among the split's numbers.
    pub totals: Vec<(String, String)>,
    /// Joins each pair, under the first name. It should run in f64.
    pub merge: Graph,
}

impl Split {
    /// Splits a graph. It fails if the shapes do not fit together, or if a step has too many nodes.
    ///
    /// An operation that cannot work on blocks gets its operands whole. Whether they fit is the caller's question.
    pub fn new(graph: &Graph, request: &Request) -> Result<Self, Error> {
        let (signature, split) =
            (request.signature, |graph| write::write(&forms::Forms::new(graph, request)?, request));
        let Some(derived) = graph.differentiated(signature.arguments, &|input| signature.is_sparse(input))?
        else {
            return split(graph);
        };
        let mut split = split(&derived.graph)?;
        split.reasons.iter_mut().for_each(|(_, node)| *node = derived.origins[node.0]);
        Ok(split)
    }
}

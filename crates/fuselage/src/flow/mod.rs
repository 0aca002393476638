//! Runs a graph that has loops or branches, or sizes that depend on cells, as a series of *stages*: graphs without
//! any, each of which is planned like a whole program.
//!
//! Values are computed late. A `machine` goes through the steps, and when one needs a value, `stages` cuts out a graph
//! that computes it from the values at hand, with all else that is due in that block. So work fuses across branches,
//! and `grad` sees the path that was taken. `storing` chooses what else a stage leaves for later, and what moves out of
//! a loop. `run` drives a machine on an engine, `describe` on shapes alone, and `remote` on Spark's matrices.

mod describe;
mod held;
mod machine;
mod print;
pub(crate) mod remote;
mod run;
mod stages;
mod storing;
mod tape;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use fuselage_ir::{NodeId, Op, Part, Place, Source, StepKind, places};
use fuselage_plan::Target;

pub(crate) use self::describe::describe;
use self::machine::State;
pub(crate) use self::run::Run;
use crate::{Error, Graph, Precision, Program};

/// One value that is not asked for may take this share of the memory.
const MEMORY_SHARE: u64 = 8;

/// What is known of a graph's steps before it runs, and the stages that its runs have made.
pub(crate) struct Flow {
    graph: Graph,
    precision: Precision,
    target: Target,
    /// The size of the largest value that is stored only to save work.
    max_spare_bytes: u64,
    /// The row count of the matrices that are spread over machines, if there are any.
    spread_rows: Option<u64>,
    births: Vec<usize>,
    /// The nodes in the order of their births.
    by_birth: Vec<NodeId>,
    /// One for each step, and one for the end.
    stops: Vec<Stop>,
    /// The values that the steps of each block need, in order.
    demands: HashMap<Option<usize>, Vec<NodeId>>,
    /// The values that the arms give each join of a branch.
    arms: HashMap<NodeId, [Option<NodeId>; 2]>,
    /// The operands that have had to be known before a plan, each with its user.
    pins: Mutex<HashSet<(NodeId, NodeId)>>,
}

/// A step, as a machine sees it.
struct Stop {
    place: Place,
    /// The position of the innermost loop that is open on the way to it.
    innermost_loop: Option<usize>,
    /// Its share of its block's demands.
    due: Range<usize>,
    /// The number of its block's demands that are due by the next `print`.
    before_print: usize,
    /// Whether it opens a block with demands. What is ready is then computed first, so that the block can share it.
    opens_demands: bool,
    /// The cellwise work of its test. The host does it, so that a counter in it never reaches a kernel.
    test: Option<Part>,
    /// What to do here, for each state of the values in which a machine has come.
    actions: Mutex<Vec<(Vec<State>, Option<Action>)>>,
}

/// The next thing to do for a step that lacks a value.
#[derive(Clone)]
enum Action {
    /// Works out numbers on the host.
    Evaluate(Arc<Stage>),
    Run(Arc<Stage>),
    /// Brings a 1 x 1 value to the host, as a size depends on it.
    Read(NodeId),
    /// The last stage, which gives the program's outputs.
    Finish(Arc<Stage>),
}

pub(crate) struct Stage {
    pub part: Part,
    outputs: Vec<NodeId>,
    /// The values that nothing reads after it.
    dead: Vec<NodeId>,
    /// Whether it has been moved out of a loop.
    is_hoisted: bool,
    program: OnceLock<Program>,
}

impl Flow {
    pub fn new(graph: Graph, precision: Precision, target: Target, memory: u64) -> Self {
        let (steps, births) = (graph.steps(), graph.births());
        let end = Place { block: None, end: steps.len() };
        let places = [places(steps).expect("a graph's steps nest"), vec![end]].concat();
        let (mut stops, mut demands) = (Vec::<Stop>::new(), HashMap::<_, Vec<_>>::new());
        // The number of demands before each step.
        let mut counts = vec![0];
        let mut since_print = 0;
        for (position, &place) in places.iter().enumerate() {
            let kind = steps.get(position).map(|step| step.kind);
            let test = matches!(kind, Some(StepKind::If | StepKind::While))
                .then(|| test(&graph, steps[position].args[0]));
            let joined =
                |at: usize, path: usize| steps[at].joins.iter().filter_map(move |join| join.from[path]);
            let of_block = demands.entry(place.block).or_default();
            let start = of_block.len();
            of_block.extend(test.iter().flat_map(|test| &test.inputs));
            match (kind, place.block) {
                (Some(StepKind::Loop), _) => of_block.extend(joined(position, 0)),
                (Some(StepKind::While), Some(start)) => of_block.extend(joined(start, 1)),
                (Some(StepKind::Print), _) => of_block.extend(&steps[position].args),
                _ => {}
            }
            let due = start..of_block.len();
            counts.push(counts[position] + due.len());
            let innermost_loop = place.block.and_then(|block| match steps[block].kind {
                StepKind::Loop => Some(block),
                _ => stops[block].innermost_loop,
            });
            stops.push(Stop {
                place,
                innermost_loop,
                due,
                before_print: usize::MAX,
                opens_demands: false,
                test,
                actions: Mutex::default(),
            });
            if kind == Some(StepKind::Print) {
                for stop in &mut stops[std::mem::replace(&mut since_print, position + 1)..] {
                    stop.before_print = demands[&stop.place.block].len();
                }
            }
        }
        for (position, stop) in stops.iter_mut().enumerate() {
            stop.opens_demands = counts[places[stop.place.end].end + 1] > counts[position + 1];
        }
        let mut by_birth = Vec::from_iter((0..births.len()).map(NodeId));
        by_birth.sort_by_key(|node| births[node.0]);
        let chosen = steps.iter().filter(|step| step.kind == StepKind::EndIf).flat_map(|step| &step.joins);
        let arms = chosen.map(|join| (join.node, join.from)).collect();
        let (max_spare_bytes, pins) = (memory / MEMORY_SHARE, Mutex::default());
        Self {
            graph,
            precision,
            target,
            max_spare_bytes,
            spread_rows: None,
            births,
            by_birth,
            stops,
            demands,
            arms,
            pins,
        }
    }

    /// Whether a value of this shape would be spread over machines, which is too dear only to save work.
    fn is_spread(&self, (rows, cols): (u64, u64)) -> bool {
        self.spread_rows.is_some_and(|spread| rows == spread || cols == spread)
    }

    fn due(&self, position: usize) -> &[NodeId] {
        let stop = &self.stops[position];
        &self.demands[&stop.place.block][stop.due.clone()]
    }

    /// The nodes whose values depend on the turn of the loop that starts at `start`.
    fn born_in(&self, start: usize) -> &[NodeId] {
        let after = |step: usize| self.by_birth.partition_point(|node| self.births[node.0] <= step);
        &self.by_birth[after(start)..after(self.stops[start].place.end)]
    }

    /// An error in the values that a step meets.
    fn error(&self, span: Option<crate::Span>, message: String) -> Error {
        self.graph.located(fuselage_ir::Error::new(fuselage_ir::ErrorKind::Shape, message).at(span)).into()
    }

    fn unassigned(&self, join: NodeId) -> Error {
        let message = format!("{} has no value: what assigns it has not run", self.named(join));
        self.error(self.graph.nodes()[join.0].span, message)
    }

    /// How messages speak of a node.
    fn named(&self, node: NodeId) -> String {
        self.graph.name_of(node).map_or("a value".to_owned(), |name| format!("`{name}`"))
    }
}

/// Whether a graph that has failed so as a whole is to be taken in stages.
pub(crate) fn is_staged(graph: &Graph, error: &Error) -> bool {
    error.is_need() || !graph.steps().is_empty()
}

/// Whether the host can apply an operation to numbers.
fn is_cellwise(op: Op) -> bool {
    matches!(op, Op::Literal(_) | Op::Map(_)) || op.is_identity()
}

fn test(graph: &Graph, node: NodeId) -> Part {
    let source = |_, node: NodeId| {
        Ok::<_, Infallible>(if is_cellwise(graph.nodes()[node.0].op) {
            Source::Computed(node)
        } else {
            Source::Given(node)
        })
    };
    let Ok(part) = graph.part(&[(None, node)], source);
    part
}

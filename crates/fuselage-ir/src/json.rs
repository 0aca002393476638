//! Graph JSON, the stored form of a graph. `docs/graph-json.md` defines it; a version, once written, stays readable.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calls::Callee;
use crate::composite::Composite;
use crate::control::JOIN;
use crate::graph_builder::{GraphBuilder, check_arity};
use crate::names::suggestion;
use crate::{Error, Graph, Join, NodeId, Op, Step, StepKind};

/// The newest version. It adds `steps`, so a graph without any is written as version 1.
const VERSION: u64 = 2;

/// Read on its own first, so that a later version is reported as such and not by its new fields.
#[derive(Deserialize)]
#[serde(expecting = "an object with `version`, `inputs`, `nodes` and `outputs`")]
struct Header {
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    version: u64,
    inputs: Vec<String>,
    nodes: Vec<StoredNode>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    steps: Vec<StoredStep>,
    outputs: Vec<StoredOutput>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a step: an object with `op`")]
struct StoredStep {
    op: StepKind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    args: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    joins: Vec<StoredJoin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a join: an object with `node` and `from`")]
struct StoredJoin {
    node: usize,
    from: [Option<usize>; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a node: an object with `op`")]
struct StoredNode {
    op: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    args: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an output: an object with `name` and `node`")]
struct StoredOutput {
    name: String,
    node: usize,
}

impl Graph {
    /// The graph as JSON, which [`Graph::from_json`] reads back bit for bit. Spans are left out.
    pub fn to_json(&self) -> String {
        let nodes = self.nodes.iter().map(|node| StoredNode {
            op: if node.is_join() { "join".to_owned() } else { node.op.stored_name() },
            args: node.args.iter().map(|arg| arg.0).collect(),
            input: if let Op::Input(input) = node.op { self.inputs.get(input.0).cloned() } else { None },
            value: if let Op::Literal(value) = node.op { Some(store_number(value)) } else { None },
            name: node.name.clone(),
        });
        let outputs =
            self.outputs.iter().map(|(name, node)| StoredOutput { name: name.clone(), node: node.0 });
        let join = |join: &Join| StoredJoin { node: join.node.0, from: join.from.map(|from| Some(from?.0)) };
        let steps = self.steps.iter().map(|step| StoredStep {
            op: step.kind,
            args: step.args.iter().map(|arg| arg.0).collect(),
            joins: step.joins.iter().map(join).collect(),
            labels: step.labels.clone(),
        });
        let document = Document {
            version: if self.steps.is_empty() { 1 } else { VERSION },
            steps: steps.collect(),
            inputs: self.inputs.iter().chain(&self.unused_inputs).cloned().collect(),
            nodes: nodes.collect(),
            outputs: outputs.collect(),
        };
        serde_json::to_string(&document).expect("strings and finite numbers always serialise")
    }

    /// Reads and verifies graph JSON.
    pub fn from_json(json: &str) -> Result<Graph, Error> {
        let invalid = |cause: &dyn std::fmt::Display| Error::graph(format!("invalid graph JSON: {cause}"));
        let json = json.trim_start_matches('\u{feff}');
        let Header { version } = serde_json::from_str(json).map_err(|cause| invalid(&cause))?;
        if !(1..=VERSION).contains(&version) {
            let message = format!(
                "the graph JSON has version {version}, but this Fuselage reads versions 1 to {VERSION}"
            );
            return Err(Error::graph(message));
        }
        let document: Document = serde_json::from_str(json).map_err(|cause| invalid(&cause))?;
        let mut reader = Reader::new(&document.inputs).map_err(|cause| invalid(&cause))?;
        for (index, node) in document.nodes.iter().enumerate() {
            reader.add(node).map_err(|cause| invalid(&format_args!("node {index}: {cause}")))?;
        }
        for (index, step) in document.steps.into_iter().enumerate() {
            reader.add_step(step).map_err(|cause| invalid(&format_args!("step {index}: {cause}")))?;
        }
        let count = reader.nodes.len();
        let outputs =
            document.outputs.into_iter().map(|StoredOutput { name, node }| match reader.nodes.get(node) {
                Some(&node) => Ok((name, node)),
                None => Err(invalid(&format_args!(
                    "the output `{name}` is node {node}, but there are {count} nodes"
                ))),
            });
        let outputs = outputs.collect::<Result<_, _>>()?;
        reader.draft.finish(outputs)
    }
}

struct Reader<'a> {
    draft: GraphBuilder,
    inputs: HashSet<&'a str>,
    ops: HashMap<String, Op>,
    /// The draft's node for each stored node so far.
    nodes: Vec<NodeId>,
}

impl<'a> Reader<'a> {
    fn new(names: &'a [String]) -> Result<Self, String> {
        let (mut draft, mut inputs) = (GraphBuilder::default(), HashSet::new());
        for name in names {
            if !inputs.insert(name.as_str()) {
                return Err(format!("two inputs are named `{name}`"));
            }
            draft.input(name, None);
        }
        Ok(Self {
            draft,
            inputs,
            ops: Op::all().map(|op| (op.stored_name(), op)).collect(),
            nodes: Vec::new(),
        })
    }

    fn add(&mut self, stored: &StoredNode) -> Result<(), String> {
        let node = match (stored.op.as_str(), &stored.input, &stored.value, stored.args.as_slice()) {
            ("input", Some(name), None, []) if self.inputs.contains(name.as_str()) => {
                self.draft.input(name, None)
            }
            ("input", Some(name), None, []) => return Err(format!("`{name}` is not listed in `inputs`")),
            ("input", ..) => {
                return Err("an input has the field `input`, and no `value` or `args`".to_owned());
            }
            ("literal", None, Some(value), []) => {
                self.draft.push(Op::Literal(load_number(value)?), Vec::new(), None)
            }
            ("literal", ..) => {
                return Err("a literal has the field `value`, and no `input` or `args`".to_owned());
            }
            ("join", None, None, []) => self.draft.fresh(JOIN, Vec::new(), None),
            ("join", ..) => return Err("a join has no `input`, `value` or `args`".to_owned()),
            (name, input, value, args) => {
                let composite = Composite::all().find(|&(_, stored, _)| stored == Some(name));
                let op = self.ops.get(name).copied();
                if op.is_none() && composite.is_none() {
                    return Err(unknown_op(name));
                }
                if input.is_some() || value.is_some() {
                    return Err(format!("`{name}` has the field `args`, and no `input` or `value`"));
                }
                op.map_or(Ok(()), |op| check_arity(name, op.arity(), args.len()))?;
                let operand = |&arg: &usize| {
                    let fault = || {
                        format!(
                            "its operand {arg} is not an earlier node; operands come first, so there is no cycle"
                        )
                    };
                    self.nodes.get(arg).copied().ok_or_else(fault)
                };
                let args: Vec<NodeId> = args.iter().map(operand).collect::<Result<_, _>>()?;
                match (op, composite) {
                    (None, Some((spelling, ..))) => {
                        Callee::find(spelling)?.apply_stored(&mut self.draft, &args)?
                    }
                    _ => {
                        let literals: Vec<_> = args.iter().map(|&arg| self.draft.literal(arg)).collect();
                        self.ops[name].signature().map_or(Ok(()), |known| known.check(name, &literals))?;
                        self.draft.push(self.ops[name], args, None)
                    }
                }
            }
        };
        if let Some(name) = &stored.name {
            self.draft.name(node, name);
        }
        self.nodes.push(node);
        Ok(())
    }

    fn add_step(&mut self, StoredStep { op, args, joins, labels }: StoredStep) -> Result<(), String> {
        let join =
            |StoredJoin { node, from }| Join { node: NodeId(node), from: from.map(|from| from.map(NodeId)) };
        let (args, joins) = (args.into_iter().map(NodeId).collect(), joins.into_iter().map(join).collect());
        let mut step = Step { kind: op, args, joins, labels, span: None };
        for node in step.nodes() {
            *node = *self.nodes.get(node.0).ok_or_else(|| format!("there is no node {}", node.0))?;
        }
        self.draft.steps.all.push(step);
        Ok(())
    }
}

fn unknown_op(name: &str) -> String {
    let composites =
        Composite::all().filter_map(|(spelling, stored, _)| Some((spelling, stored?.to_owned())));
    let names: Vec<_> = Op::all().map(|op| (op.spelling(), op.stored_name())).chain(composites).collect();
    if let Some((_, stored)) = names.iter().find(|(spelling, _)| *spelling == name) {
        return format!("unknown op `{name}`; did you mean `{stored}`?");
    }
    let known: Vec<_> = names
        .into_iter()
        .map(|(_, stored)| stored)
        .chain(["input".to_owned(), "literal".to_owned()])
        .collect();
    format!("unknown op `{name}`{}", suggestion(name, &known))
}

/// The numbers that JSON lacks and that have a name. Other NaNs are stored as their bits.
const NAMED_NUMBERS: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Inf", f64::INFINITY), ("-Inf", f64::NEG_INFINITY)];

/// The hexadecimal digits of an f64.
const BIT_DIGITS: usize = 16;

fn store_number(value: f64) -> Value {
    match NAMED_NUMBERS.iter().find(|(_, named)| named.to_bits() == value.to_bits()) {
        Some(&(name, _)) => name.into(),
        None if value.is_nan() => format!("0x{:0BIT_DIGITS$x}", value.to_bits()).into(),
        None => value.into(),
    }
}

fn load_number(value: &Value) -> Result<f64, String> {
    let named = || NAMED_NUMBERS.iter().find(|(name, _)| value == name).map(|&(_, number)| number);
    let from_bits = || {
        let digits = value.as_str()?.strip_prefix("0x").filter(|digits| digits.len() == BIT_DIGITS)?;
        u64::from_str_radix(digits, 16).ok().map(f64::from_bits)
    };
    value.as_f64().or_else(named).or_else(from_bits).ok_or_else(|| {
        format!(
            r#"the value {value} is not a number, "NaN", "Inf", "-Inf", or "0x" and 16 hexadecimal digits"#
        )
    })
}

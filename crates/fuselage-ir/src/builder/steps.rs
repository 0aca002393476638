//! Loops, branches and `print` in a [`Builder`].

use super::{Builder, Expr, State};
use crate::NodeId;
use crate::control::{OpenFor, OpenLoop};
use crate::graph_builder::check_name;

/// A block that a builder has open.
pub(super) enum Open {
    Yes,
    /// With the values of the first arm.
    No(Vec<NodeId>),
    Loop(OpenLoop),
    For(OpenFor),
}

impl Builder {
    /// The values of `yes` if the 1 x 1 `test` is not 0, and else those of `no`. Only that arm runs.
    pub fn branch(
        &self,
        test: Expr,
        yes: impl FnOnce() -> Vec<Expr>,
        no: impl FnOnce() -> Vec<Expr>,
    ) -> Vec<Expr> {
        self.step("if", &[test]);
        let values = yes();
        self.step("else", &values);
        let mut chosen = self.step("end_if", &no());
        chosen.resize(values.len(), test);
        chosen
    }

    /// Runs `body` for each number of `sequence`, which is a call of `seq`. It gets that number and the carried values,
    /// which start as `first`, and gives the next ones. The result is the last of those.
    ///
    /// ```
    /// # use fuselage_ir::{Builder, Graph};
    /// let b = Builder::new();
    /// let (s, numbers) = (b.input("s"), b.call("seq", &[b.literal(1.0), b.literal(10.0)]));
    /// b.output("s", b.for_each(numbers, &[s], |i, carried| vec![b.add(carried[0], i)])[0]);
    /// assert_eq!(b.finish()?, Graph::parse("for (i in 1:10) s = s + i")?);
    /// # Ok::<(), fuselage_ir::Error>(())
    /// ```
    pub fn for_each(
        &self,
        sequence: Expr,
        first: &[Expr],
        body: impl FnOnce(Expr, &[Expr]) -> Vec<Expr>,
    ) -> Vec<Expr> {
        let values = self.step("for", &[&[sequence], first].concat());
        let mut next = body(values[0], &values[1..]);
        self.step("end_for", &next);
        next.resize(first.len(), sequence);
        next
    }

    /// Runs `body` on the carried values, which start as `first`, for as long as their `test` is not 0. The result is
    /// the last of them.
    pub fn repeat_while(
        &self,
        first: &[Expr],
        test: impl Fn(&[Expr]) -> Expr,
        body: impl FnOnce(&[Expr]) -> Vec<Expr>,
    ) -> Vec<Expr> {
        let guard = test(first);
        let turns = || {
            let mut next = body(&self.step("loop", first));
            let again = if next.len() == first.len() { test(&next) } else { guard };
            self.step("while", &[&[again], &next[..]].concat());
            next.resize(first.len(), guard);
            next
        };
        self.branch(guard, turns, || first.to_vec())
    }

    /// Shows 1 x 1 values with their names, as a script's `print` does.
    pub fn print(&self, values: &[(&str, Expr)]) {
        self.step("print", &Vec::from_iter(values.iter().map(|&(name, value)| self.named(name, value))));
    }

    /// Opens or closes a block, and gives one value for each argument. The Java builder's calls come through here.
    #[doc(hidden)]
    pub fn step(&self, name: &str, args: &[Expr]) -> Vec<Expr> {
        let mut nodes = Vec::new();
        let failed = self.record(|state| {
            let given: Option<Vec<_>> = args.iter().map(|&arg| self.node_of(arg)).collect();
            let given = given
                .ok_or("a value of a loop, a branch or `print` is a word, or comes from another builder")?;
            let labels = args.iter().filter_map(|arg| Some(state.texts[arg.name?].clone())).collect();
            nodes = state.step(name, &given, labels)?;
            Ok(NodeId(0))
        });
        (0..args.len()).map(|position| Expr { node: nodes.get(position).copied(), ..failed }).collect()
    }
}

impl State {
    fn step(&mut self, name: &str, args: &[NodeId], labels: Vec<String>) -> Result<Vec<NodeId>, String> {
        let (draft, some) =
            (&mut self.draft, |nodes: &[NodeId]| Vec::from_iter(nodes.iter().copied().map(Some)));
        let closed = if matches!(name, "if" | "loop" | "for" | "print") { None } else { self.open.pop() };
        let (opened, values) = match (name, closed, args) {
            ("print", ..) => {
                labels.iter().try_for_each(|label| check_name(label))?;
                draft.print(args.to_vec(), labels, None);
                (None, Vec::new())
            }
            ("if", _, &[test]) => {
                draft.open_if(test, None);
                (Some(Open::Yes), Vec::new())
            }
            ("else", Some(Open::Yes), _) => {
                draft.open_else();
                (Some(Open::No(args.to_vec())), Vec::new())
            }
            ("end_if", Some(Open::No(yes)), no) if yes.len() == no.len() => {
                let pairs: Vec<_> = yes.iter().zip(no).map(|(&yes, &no)| [Some(yes), Some(no)]).collect();
                (None, draft.close_if(&pairs, None))
            }
            ("end_if", ..) => return Err("the two arms of a branch must give as many values".to_owned()),
            ("loop", ..) => {
                let open = draft.open_loop(&some(args), None);
                let values = open.values.clone();
                (Some(Open::Loop(open)), values)
            }
            ("for", _, [sequence, first @ ..]) => {
                let counted =
                    draft.open_for(*sequence, &some(first), None).map_err(|error| error.to_string())?;
                let values = [&[counted.item], &counted.open.values[..]].concat();
                (Some(Open::For(counted)), values)
            }
            ("while", Some(Open::Loop(open)), [test, next @ ..]) if next.len() == open.values.len() => {
                draft.close_loop(&open, next, *test, None);
                (None, Vec::new())
            }
            ("end_for", Some(Open::For(counted)), next) if next.len() == counted.open.values.len() => {
                draft.close_for(&counted, next, None);
                (None, Vec::new())
            }
            _ => return Err("the body of a loop must give as many values as it gets".to_owned()),
        };
        self.open.extend(opened);
        Ok(values)
    }
}

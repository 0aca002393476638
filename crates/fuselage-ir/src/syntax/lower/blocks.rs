//! Lowers branches, loops, `&&` and `||` to steps, with a join for each variable that they assign.

use std::collections::HashSet;

use super::{Scope, Variable};
use crate::control::too_deep;
use crate::syntax::tree::{Expression, Statement};
use crate::{Error, Func, MAX_BLOCK_NESTING, NodeId, Op, Span};

/// The names that some statements assign, each once, in order.
pub(super) fn assigned<'a>(
    statements: impl IntoIterator<Item = &'a Statement<'a>, IntoIter: DoubleEndedIterator>,
    with_loop_variables: bool,
) -> Vec<&'a str> {
    let (mut names, mut pending) = (Vec::new(), Vec::from_iter(statements.into_iter().rev()));
    while let Some(statement) = pending.pop() {
        match statement {
            Statement::Assign { targets, .. } => names.extend(targets.iter().map(|target| &**target)),
            Statement::Invoke { target, .. } => names.extend(*target),
            Statement::Replace { block, .. } => names.extend(block.indexed_name()),
            Statement::Print { .. } => {}
            Statement::If { yes, no, .. } => pending.extend(yes.iter().chain(no).rev()),
            Statement::While { body, .. } => pending.extend(body.iter().rev()),
            Statement::For { variable, body, .. } => {
                names.extend(with_loop_variables.then_some(&**variable));
                pending.extend(body.iter().rev());
            }
        }
    }
    let mut seen = HashSet::new();
    names.retain(|&name| seen.insert(name));
    names
}

impl<'a> Scope<'a> {
    pub(super) fn block(&mut self, statements: &'a [Statement], span: Span) -> Result<(), Error> {
        self.nested(span, |this| statements.iter().try_for_each(|statement| this.statement(statement)))
    }

    /// Does `work` one level deeper, which bounds the recursion.
    pub(super) fn nested<T>(
        &mut self,
        span: Span,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.depth == MAX_BLOCK_NESTING {
            return Err(too_deep().at(span));
        }
        self.depth += 1;
        work(self).inspect(|_| self.depth -= 1)
    }

    fn current(&self, names: &[&str]) -> Vec<Option<Variable>> {
        names.iter().map(|name| self.variables.get(name).copied()).collect()
    }

    fn nodes(&self, names: &[&str]) -> Vec<Option<NodeId>> {
        self.current(names).into_iter().map(|variable| Some(variable?.node)).collect()
    }

    fn set_join(&mut self, name: &'a str, node: NodeId, is_certain: bool) {
        self.builder.name(node, name);
        self.variables.insert(name, Variable { node, is_certain, unread_since: None });
        if self.calls.is_empty() {
            self.joins.insert(node, name);
        }
    }

    /// Whether a test is known to hold, or known not to.
    fn literal_test(&self, test: NodeId) -> Option<bool> {
        self.builder.literal(test).filter(|value| !value.is_nan()).map(|value| value != 0.0)
    }

    pub(super) fn branch(
        &mut self,
        test: &'a Expression,
        yes: &'a [Statement],
        no: &'a [Statement],
        span: Span,
    ) -> Result<(), Error> {
        let test = self.expression(test)?;
        // Outside a function both arms count, since they decide which names are inputs.
        if let Some(holds) = self.literal_test(test).filter(|_| !self.calls.is_empty()) {
            return self.block(if holds { yes } else { no }, span);
        }
        let names = assigned(yes.iter().chain(no), true);
        self.either(test, &names, span, |this| this.block(yes, span), no)
    }

    /// A branch whose first arm `yes` lowers. Between them, the arms assign `names`.
    fn either(
        &mut self,
        test: NodeId,
        names: &[&'a str],
        span: Span,
        yes: impl FnOnce(&mut Self) -> Result<(), Error>,
        no: &'a [Statement],
    ) -> Result<(), Error> {
        let before = self.current(names);
        self.builder.open_if(test, Some(span));
        yes(self)?;
        let after_yes = self.current(names);
        for (&name, variable) in names.iter().zip(before) {
            self.variables.remove(name);
            self.variables.extend(variable.map(|variable| (name, variable)));
        }
        self.builder.open_else();
        self.block(no, span)?;
        let arms: Vec<_> = after_yes.into_iter().zip(self.current(names)).map(<[_; 2]>::from).collect();
        let pairs: Vec<_> = arms.iter().map(|arms| arms.map(|variable| Some(variable?.node))).collect();
        for ((&name, arms), node) in names.iter().zip(arms).zip(self.builder.close_if(&pairs, Some(span))) {
            self.set_join(name, node, arms.iter().all(|arm| arm.is_some_and(|arm| arm.is_certain)));
        }
        Ok(())
    }

    /// `while (test) body` is `if (test)` around a loop that tests at the end of each turn.
    pub(super) fn while_loop(
        &mut self,
        test: &'a Expression,
        body: &'a [Statement],
        span: Span,
    ) -> Result<(), Error> {
        let (guard, names) = (self.expression(test)?, assigned(body, true));
        let turns = |this: &mut Self| {
            let open = this.builder.open_loop(&this.nodes(&names), Some(span));
            this.start_turn(&names, &open.values);
            this.block(body, span)?;
            let (test, next) = (this.expression(test)?, this.next_values(&names));
            this.builder.close_loop(&open, &next, test, Some(span));
            Ok(())
        };
        match self.literal_test(guard) {
            Some(true) => turns(self),
            _ => self.either(guard, &names, span, turns, &[]),
        }
    }

    pub(super) fn for_loop(
        &mut self,
        variable: &'a str,
        sequence: &'a Expression,
        body: &'a [Statement],
        span: Span,
    ) -> Result<(), Error> {
        let (sequence, names) = (self.expression(sequence)?, assigned(body, true));
        if let Some(&carries_variable) = self.unrolled.get(&Some(span.start))
            && let Some((from, by, count)) = self.builder.literal_sequence(sequence)
        {
            self.unrolling += 1;
            for turn in 0..count {
                self.spend(1 + names.len(), Some(span))?;
                // As in any loop, the values that a turn starts with are variables of their own, unless a derivative
                // is to go back into the turn before.
                for (&name, before) in names.iter().zip(self.current(&names)) {
                    if let Some(before) = before.filter(|before| before.is_certain && !carries_variable) {
                        self.assign(name, before.node);
                    }
                }
                let item = self.builder.push(Op::Literal(from + turn as f64 * by), Vec::new(), Some(span));
                self.assign(variable, item);
                self.block(body, span)?;
            }
            self.unrolling -= 1;
            return Ok(());
        }
        let counted = self.builder.open_for(sequence, &self.nodes(&names), Some(span))?;
        self.start_turn(&names, &counted.open.values);
        self.assign(variable, counted.item);
        self.block(body, span)?;
        self.builder.close_for(&counted, &self.next_values(&names), Some(span));
        Ok(())
    }

    fn start_turn(&mut self, names: &[&'a str], carried: &[NodeId]) {
        for (&name, &node) in names.iter().zip(carried) {
            self.set_join(name, node, self.variables.get(name).is_some_and(|before| before.is_certain));
        }
    }

    fn next_values(&self, names: &[&str]) -> Vec<NodeId> {
        names.iter().map(|name| self.variables[name].node).collect()
    }

    /// Opens the arm in which the right operand of `&&` or `||` is looked at.
    pub(super) fn open_lazy(&mut self, func: Func, left: NodeId, span: Span) -> NodeId {
        self.builder.open_if(left, Some(span));
        if func == Func::Or {
            self.builder.open_else();
        }
        left
    }

    pub(super) fn close_lazy(&mut self, func: Func, right: NodeId, span: Span) -> NodeId {
        let [yes, no] = [1.0, 0.0].map(|value| Some(self.builder.push(Op::Literal(value), Vec::new(), None)));
        self.builder.open_if(right, Some(span));
        self.builder.open_else();
        let right = Some(self.builder.close_if(&[[yes, no]], Some(span))[0]);
        if func == Func::And {
            self.builder.open_else();
        }
        let arms = if func == Func::And { [right, no] } else { [yes, right] };
        self.builder.close_if(&[arms], Some(span))[0]
    }
}

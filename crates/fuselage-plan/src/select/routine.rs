//! Selects the routines, and folds away those of empty operands.

use fuselage_ir::{Dim, Precision, Routine, Shape, Span, Storage, TypedNode, any_factorisation};

use crate::Fault;
use crate::select::expr::{ExprId, Exprs, Kind};

/// The size of a row of a grouping.
const GROUPING_BYTES: u64 = 8;

impl Exprs<'_> {
    /// A routine whose result has cells.
    pub fn routine(&mut self, routine: Routine, args: &[ExprId], node: &TypedNode) -> ExprId {
        let (shape, is_empty) = (node.shape, self[args[0]].shape.is_empty());
        match routine {
            any_factorisation!() => self.factorisation(routine, args, node),
            Routine::GroupSums if is_empty => self.constant(0.0, shape),
            Routine::GroupSums => self.group_sums(args[0], args[1], shape, node.span),
            Routine::Kept if self[args[0]].shape.cols != Dim::ONE => {
                let column = self.transpose(args[0]);
                self.call(routine, &[column], shape, None)
            }
            _ if is_empty => self.constant(f64::NAN, shape),
            Routine::Quantile | Routine::QuantileOfNumbers => {
                let fault = Fault::new("`quantile` takes probabilities from 0 to 1, not {}", node.span);
                self.call(routine, args, shape, Some(fault))
            }
            _ => self.call(routine, args, shape, None),
        }
    }

    /// A routine that reads its operands from memory, and may raise a fault.
    pub(super) fn call(
        &mut self,
        routine: Routine,
        args: &[ExprId],
        shape: Shape,
        fault: Option<Fault>,
    ) -> ExprId {
        // Groups in f64 stay so, since f32 would round them.
        let is_grouping = matches!(routine, Routine::Grouping(_));
        let stored = |&arg: &ExprId| {
            if is_grouping && self.storage(arg) == Storage::F64 { arg } else { self.widened(arg) }
        };
        let args = args.iter().map(stored).collect();
        let id = self.intern(Kind::Routine(routine), args, shape);
        if let Some(fault) = fault.filter(|_| !self.routine_faults.contains_key(&id)) {
            let fault = self.fault(fault);
            self.routine_faults.insert(id, fault);
        }
        id
    }

    /// Sums over the same groups share their grouping.
    fn group_sums(&mut self, value: ExprId, groups: ExprId, shape: Shape, span: Option<Span>) -> ExprId {
        let last = shape.rows.fixed().map_or("the number of groups".to_owned(), |count| count.to_string());
        let mut message = format!("`groupSums` has no group {{}}; groups are whole numbers from 1 to {last}");
        if self.storage(groups) != Storage::F64
            && self.precision() == Precision::F32
            && self.estimate(shape.rows) > 1e6
        {
            message += ", and in f32 they end below 2^24";
        }
        let fault = Some(Fault::new(&message, span));
        if let Some(&pattern) = self.supports.get(&value) {
            let entries = self.walk(value, pattern);
            return self.call(Routine::EntrySums, &[entries, groups], shape, fault);
        }
        let cols = Dim::Fixed(GROUPING_BYTES / self.precision().storage().bytes());
        let grouping =
            self.call(Routine::Grouping(shape.rows), &[groups], Shape { cols, ..self[groups].shape }, fault);
        let args = vec![self.settle(value), grouping];
        self.intern(Kind::Routine(Routine::GroupSums), args, shape)
    }
}

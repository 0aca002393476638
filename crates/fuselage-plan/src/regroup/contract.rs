//! Turns a sum of terms back into nodes: common factors are taken out, and each product gets its cheapest order.

use std::collections::HashMap;

use fuselage_ir::{Agg, Axis, Dim, Func, NodeId, Op, Shape};

use super::Regrouper;
use super::term::{Factor, Index, Indices, Term};

/// The most partial products that the search for an order keeps. Only terms that are no chains come near it.
const MAX_PARTIAL_PRODUCTS: usize = 2000;

impl Regrouper<'_> {
    /// The sum of `terms`. It broadcasts along a `free` index that no term has.
    pub(super) fn sum(&mut self, terms: &[Term], free: Indices) -> Option<NodeId> {
        let mut forms = vec![self.add_up(terms.iter().map(|term| vec![term.clone()]).collect(), None, free)];
        for side in free.into_iter().flatten() {
            let groups = self.by_common_factor(terms, side);
            if groups.len() < terms.len() {
                forms.push(self.add_up(groups, Some(side), free));
            }
        }
        if let Some(cbind) =
            terms.iter().find_map(|term| self.concatenated(term, |index| free.contains(&Some(index))))
        {
            forms.push(self.concatenate(terms, cbind, free));
        }
        forms.into_iter().flatten().min_by(|&a, &b| self.estimate(a).total_cmp(&self.estimate(b)))
    }

    /// The sum of `terms` in pieces, one for each part of a `cbind` whose columns are the result's rows or columns.
    fn concatenate(&mut self, terms: &[Term], cbind: Factor, free: Indices) -> Option<NodeId> {
        let along_rows = cbind.indices()[1] == free[0];
        let other = free[usize::from(along_rows)];
        let mut parts = Vec::new();
        for (terms, index) in self.split(terms, cbind) {
            let part = self.sum(&terms, [other, index])?;
            parts.push(self.spread(part, [other, index]));
        }
        let whole = self.graph.apply(Op::Cbind, &parts);
        Some(if along_rows { self.graph.transpose(whole) } else { whole })
    }

    /// A value as a dense one that has the shape of `indices`, and whose zeros are those of a sum: positive.
    pub(super) fn spread(&mut self, value: NodeId, indices: Indices) -> NodeId {
        let [rows, cols] = indices.map(|index| index.map_or(Dim::ONE, |index| index.count));
        let (node, shape) = (&self.graph[value], Shape { rows, cols });
        let whole = node.shape == shape;
        let beneath = if node.op == Op::Transpose { self.graph[node.args[0]].op } else { node.op };
        if whole && matches!(beneath, Op::MatMul | Op::Aggregate(Agg::Sum, _)) {
            return value;
        }
        if whole && node.sparse {
            return self.graph.apply(Op::Dense, &[value]);
        }
        let zero = self.graph.literal(0.0);
        let zeros = if whole { zero } else { self.graph.fill(zero, shape) };
        self.graph.map(Func::Add, &[value, zeros])
    }

    /// The factor through which alone a term depends on `index`, and the summed index that it leads on to.
    fn leading(term: &Term, index: Index) -> Option<(usize, Option<Index>)> {
        let mut holders = (0..term.factors.len()).filter(|&position| term.factors[position].has(index));
        let position = holders.next().filter(|_| holders.next().is_none())?;
        let next = term.factors[position].indices().into_iter().flatten().find(|&other| other != index)?;
        term.summed.contains(&next).then_some((position, Some(next)))
    }

    /// The leading factor of a term, as a matrix whose rows `index` runs over.
    fn head(&mut self, term: &Term, index: Index) -> Option<NodeId> {
        let (position, next) = Self::leading(term, index)?;
        let factor = term.factors[position].sliced(&mut self.graph);
        Some(self.oriented(factor, [Some(index), next]))
    }

    fn by_common_factor(&mut self, terms: &[Term], side: Index) -> Vec<Vec<Term>> {
        let mut groups: Vec<(Option<NodeId>, Vec<Term>)> = Vec::new();
        for term in terms {
            let head = self.head(term, side);
            match groups.iter_mut().find(|group| head.is_some() && group.0 == head) {
                Some(group) => group.1.push(term.clone()),
                None => groups.push((head, vec![term.clone()])),
            }
        }
        groups.into_iter().map(|(_, terms)| terms).collect()
    }

    /// Adds up groups of terms. Those of one group have a common factor at the index `side`.
    fn add_up(&mut self, groups: Vec<Vec<Term>>, side: Option<Index>, free: Indices) -> Option<NodeId> {
        let mut sum = None;
        for mut group in groups {
            let term = if group.len() == 1 { group.pop()? } else { self.factored(group, side?, free)? };
            let product = self.product(&term, free)?;
            sum = Some(match sum {
                Some(sum) => {
                    self.graph.map(if term.negative { Func::Sub } else { Func::Add }, &[sum, product])
                }
                None if term.negative => self.graph.map(Func::Neg, &[product]),
                None => product,
            });
        }
        sum
    }

    /// One term for several: all the factors that they start with, from `side` on, times the sum of the rest.
    fn factored(&mut self, mut terms: Vec<Term>, side: Index, free: Indices) -> Option<Term> {
        let (mut common, mut edge) = (Term::default(), side);
        while let Some(head) = self.head(&terms[0], edge)
            && terms.iter().all(|term| self.head(term, edge) == Some(head))
        {
            let next = self.index(self.graph[head].shape.cols)?;
            for term in &mut terms {
                let (position, own) = Self::leading(term, edge)?;
                term.factors.remove(position);
                term.rename(own?, next);
            }
            common.factors.push(Factor::new(head, [Some(edge), Some(next)]));
            common.summed.push(next);
            edge = next;
        }
        let inner = free.map(|index| if index == Some(side) { Some(edge) } else { index });
        let rest = self.sum(&terms, inner)?;
        let Shape { rows, cols } = self.graph[rest].shape;
        let indices = [inner[0].filter(|_| rows != Dim::ONE), inner[1].filter(|_| cols != Dim::ONE)];
        common.factors.push(Factor::new(rest, indices));
        Some(common)
    }

    /// The product of a term's factors, without its sign.
    fn product(&mut self, term: &Term, free: Indices) -> Option<NodeId> {
        let mut factors: Vec<Factor> =
            term.factors.iter().map(|factor| factor.sliced(&mut self.graph)).collect();
        for &index in &term.summed {
            if !factors.iter().any(|factor| factor.has(index)) {
                factors.push(Factor::new(self.graph.size(index.count), [None; 2]));
            }
        }
        // Factors that share no summed index, even through others, are multiplied cell by cell.
        let mut parts = Vec::new();
        while !factors.is_empty() {
            let mut linked = vec![factors.remove(0)];
            let links = |a: Factor, b: Factor| a.indices().into_iter().flatten().any(|index| b.has(index));
            while let Some(next) = factors.iter().position(|&a| linked.iter().any(|&b| links(a, b))) {
                linked.push(factors.remove(next));
            }
            let part = self.best_order(&linked, free)?;
            parts.push(self.oriented(part, free));
        }
        parts.sort_by_key(|&part| self.graph[part].shape != Shape::SCALAR);
        let product = parts.into_iter().reduce(|product, part| self.graph.map(Func::Mul, &[product, part]));
        Some(product.unwrap_or_else(|| self.graph.literal(1.0)))
    }

    /// The cheapest product of linked factors, by dynamic programming over those subsets whose product is a matrix.
    /// For a plain chain this is the textbook method.
    fn best_order(&mut self, factors: &[Factor], free: Indices) -> Option<Factor> {
        let all = 1u64.checked_shl(factors.len() as u32)? - 1;
        // The indices of a subset that the result or another factor still needs.
        let kept = |subset: u64, index: Index| {
            let outside =
                |(position, factor): (usize, &Factor)| subset >> position & 1 == 0 && factor.has(index);
            free.contains(&Some(index)) || factors.iter().enumerate().any(outside)
        };
        let mut best: HashMap<u64, (Factor, f64)> = HashMap::new();
        let mut by_size: Vec<Vec<u64>> = vec![Vec::new(); factors.len() + 1];
        for (position, &factor) in factors.iter().enumerate() {
            best.insert(1 << position, (self.reduced(factor, |index| kept(1 << position, index)), 0.0));
            by_size[1].push(1 << position);
        }
        for size in 2..=factors.len() {
            let mut found = Vec::new();
            for smaller in 1..=size / 2 {
                for (&a, &b) in
                    by_size[smaller].iter().flat_map(|a| by_size[size - smaller].iter().map(move |b| (a, b)))
                {
                    if a & b != 0 || 2 * smaller == size && a > b {
                        continue;
                    }
                    let (first, second) = (best[&a.min(b)].0, best[&a.max(b)].0);
                    let Some(product) = self.pair(first, second, free, |index| kept(a | b, index)) else {
                        continue;
                    };
                    let time = self.estimate(product.node);
                    match best.get(&(a | b)) {
                        Some(&(_, least)) if least <= time => continue,
                        Some(_) => {}
                        None => found.push(a | b),
                    }
                    best.insert(a | b, (product, time));
                }
            }
            by_size[size] = found;
            if best.len() > MAX_PARTIAL_PRODUCTS {
                return None;
            }
        }
        best.get(&all).map(|&(product, _)| product)
    }

    /// A factor, summed over the indices that are not `kept`.
    fn reduced(&mut self, factor: Factor, kept: impl Fn(Index) -> bool) -> Factor {
        let indices = factor.indices();
        let left = indices.map(|index| index.filter(|&index| kept(index)));
        let axis = match (left[0] == indices[0], left[1] == indices[1]) {
            (true, true) => return factor,
            _ if left == [None; 2] => Axis::All,
            (true, false) => Axis::Rows,
            (false, _) => Axis::Columns,
        };
        Factor::new(self.graph.aggregate(Agg::Sum, axis, factor.node), left)
    }

    /// The product of two factors that share an index, unless it would have three indices.
    fn pair(&mut self, a: Factor, b: Factor, free: Indices, kept: impl Fn(Index) -> bool) -> Option<Factor> {
        let own = |factor: Factor, other: Factor| {
            factor.indices().into_iter().flatten().find(|&index| !other.has(index))
        };
        let shared = a.indices().into_iter().flatten().find(|&index| b.has(index))?;
        let (a_own, b_own) = (own(a, b), own(b, a));
        if (a_own, b_own) == (None, None) || kept(shared) && (a_own.is_none() || b_own.is_none()) {
            let indices = if b_own.is_some() { b.indices() } else { a.indices() };
            let operands = [a, b].map(|factor| self.oriented(factor, indices));
            let cells = Factor::new(self.graph.map(Func::Mul, &operands), indices);
            return Some(self.reduced(cells, kept));
        }
        if kept(shared) {
            return None;
        }
        let mut operands = |left: Factor, right: Factor| {
            let (rows, cols) = (own(left, right), own(right, left));
            (
                [self.oriented(left, [rows, Some(shared)]), self.oriented(right, [Some(shared), cols])],
                [rows, cols],
            )
        };
        // A product is reused even if its transpose is wanted. A new one is matrix times column, or has the result's
        // orientation, or has its narrow side on the right.
        let (forward, backward) = (operands(a, b), operands(b, a));
        let rank = |(args, [rows, cols]): &([NodeId; 2], Indices)| {
            let agrees = *rows == free[0] && rows.is_some() || *cols == free[1] && cols.is_some();
            let height = rows.map_or(0, |index| index.count.of(self.arguments));
            (self.graph.find(Op::MatMul, args).is_some(), cols.is_none(), rows.is_some(), agrees, height)
        };
        let (args, indices) = if rank(&backward) > rank(&forward) { backward } else { forward };
        let args = self.kept_sparse(args);
        Some(Factor::new(self.graph.apply(Op::MatMul, &args), indices))
    }

    /// The operands of a product as sparse values, if each is one or is a product of two. The zeros of such a product
    /// differ from sparse ones only against NaN and Inf.
    fn kept_sparse(&mut self, operands: [NodeId; 2]) -> [NodeId; 2] {
        let graph = &mut self.graph;
        let bases = operands.map(|id| if graph[id].op == Op::Transpose { graph[id].args[0] } else { id });
        if !bases.iter().all(|&base| graph[base].sparse || graph.is_sparse_product(base)) {
            return operands;
        }
        [0, 1].map(|side| {
            let base = bases[side];
            let held = if graph[base].sparse { base } else { graph.apply(Op::Sparse, &[base; 2]) };
            if base == operands[side] { held } else { graph.transpose(held) }
        })
    }

    /// A factor's node, transposed if need be so that its indices lie as in `indices`.
    fn oriented(&mut self, factor: Factor, indices: Indices) -> NodeId {
        let fits =
            factor.indices().into_iter().zip(indices).all(|(own, wanted)| own.is_none() || own == wanted);
        if fits { factor.node } else { self.graph.transpose(factor.node) }
    }
}

//! Random nests of loops and branches, against an interpreter that takes one statement at a time.
//!
//! Values are whole numbers modulo a prime, so results are exact in any order of work.

use fuselage::{Device, Graph};

use crate::support::*;

on_each_device!(random_scripts_give_what_their_statements_do);

const MODULUS: i64 = 97;
const VARIABLES: usize = 5;

/// A 2 x 2 matrix, or a number in all four cells.
type Cells = [i64; 4];
type Values = Vec<Cells>;
/// Some text of a script, and what it does.
type Code<T> = (String, Box<dyn Fn(&mut Values) -> T>);

struct Generator {
    state: u64,
    /// The variables so far. Those past the first `VARIABLES` are the counters of loops.
    count: usize,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % limit
    }

    fn value(&mut self, depth: usize, counters: &[usize]) -> Code<Cells> {
        if depth == 0 {
            let choice = self.below(VARIABLES + counters.len() + 1);
            return match (0..VARIABLES).chain(counters.iter().copied()).nth(choice) {
                Some(variable) => (format!("v{variable}"), Box::new(move |values| values[variable])),
                None => ("3".into(), Box::new(|_| [3; 4])),
            };
        }
        let depths = [self.below(depth), self.below(depth)];
        let [(a, left), (b, right)] = depths.map(|depth| self.value(depth, counters));
        type Cell = fn(Cells, Cells, usize) -> i64;
        // `Z` is a matrix of zeros, which gives a number four cells.
        let (text, cell): (String, Cell) = match self.below(5) {
            0 => (format!("{a} * {b} + 1"), |a, b, at| a[at] * b[at] + 1),
            1 => (format!("t({a}) + {b}"), |a, b, at| a[at / 2 + at % 2 * 2] + b[at]),
            2 => (format!("sum({a} + Z)"), |a, _, _| a.iter().sum()),
            3 => {
                (format!("({a} + Z) %*% ({b} + Z)"), |a, b, at| a[at & 2] * b[at & 1] + a[at | 1] * b[at | 2])
            }
            _ => (format!("{a} + {b}"), |a, b, at| a[at] + b[at]),
        };
        let value = move |values: &mut Values| {
            let (a, b) = (left(values), right(values));
            [0, 1, 2, 3].map(|at| cell(a, b, at) % MODULUS)
        };
        (format!("(({text}) %% {MODULUS})"), Box::new(value))
    }

    /// Most tests nearly always hold, so that a run assumes them and is then proved wrong.
    fn test(&mut self, counters: &[usize]) -> Code<bool> {
        let (depth, bound) = (self.below(2), [2, 2, 30, 70][self.below(4)]);
        let (text, value) = self.value(depth, counters);
        (
            format!("max({text}) > {bound}"),
            Box::new(move |values| value(values).into_iter().any(|cell| cell > bound)),
        )
    }

    fn block(&mut self, depth: usize, counters: &[usize]) -> Code<()> {
        let (lines, work): (Vec<_>, Vec<_>) =
            (0..1 + self.below(3)).map(|_| self.statement(depth, counters)).unzip();
        (
            format!("{{\n{}\n}}", lines.join("\n")),
            Box::new(move |values| work.iter().for_each(|work| work(values))),
        )
    }

    fn statement(&mut self, depth: usize, counters: &[usize]) -> Code<()> {
        let kind = if depth == 0 { 0 } else { self.below(6) };
        if kind < 2 {
            let (target, depth) = (self.below(VARIABLES), self.below(3));
            let (text, value) = self.value(depth, counters);
            return (format!("v{target} = {text}"), Box::new(move |values| values[target] = value(values)));
        } else if kind < 4 {
            let ((a, first), (b, second), both) = (self.test(counters), self.test(counters), kind == 2);
            let ((yes, then), (no, otherwise)) =
                (self.block(depth - 1, counters), self.block(depth - 1, counters));
            let work = move |values: &mut Values| {
                let holds =
                    if both { first(values) && second(values) } else { first(values) || second(values) };
                if holds { then(values) } else { otherwise(values) }
            };
            return (
                format!("if ({a} {} {b}) {yes} else {no}", if both { "&&" } else { "||" }),
                Box::new(work),
            );
        }
        let (counter, turns) = (self.count, 1 + self.below(if counters.is_empty() { 250 } else { 3 }) as i64);
        self.count += 1;
        let inner = [counters, &[counter]].concat();
        let ((body, turn), (text, test)) = (self.block(depth - 1, &inner), self.test(counters));
        let work = move |values: &mut Values| {
            for number in 1..=turns {
                if kind == 5 && !test(values) {
                    break;
                }
                values[counter] = [number; 4];
                turn(values);
            }
        };
        let (v, rest) = (format!("v{counter}"), &body[1..]);
        let head = if kind == 4 {
            format!("for ({v} in 1:{turns}) {{")
        } else {
            format!("{v} = 0; while ({v} < {turns} & {text}) {{ {v} = {v} + 1")
        };
        (head + rest, Box::new(work))
    }
}

fn random_scripts_give_what_their_statements_do(device: Device) {
    let engine = engine(device);
    let number = |name: &str, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    // On a GPU each new stage is compiled.
    let (first, count) = (
        number("FUSELAGE_TEST_SEED", 0),
        number("FUSELAGE_TEST_GRAPHS", if device == Device::Cpu { 60 } else { 8 }),
    );
    for seed in first..first + count {
        let mut generator = Generator { state: seed, count: VARIABLES };
        let (lines, work): (Vec<_>, Vec<_>) = (0..3).map(|_| generator.statement(3, &[])).unzip();
        let script = format!(
            "v0 = X; v1 = t(X); v2 = 5; v3 = X * X; v4 = 1\n{}\nr = cbind(v0 + Z, v1 + Z, v2 + Z)",
            lines.join("\n")
        );
        let mut values =
            [vec![[1, 2, 3, 4], [1, 3, 2, 4], [5; 4], [1, 4, 9, 16], [1; 4]], vec![[0; 4]; generator.count]]
                .concat();
        work.iter().for_each(|work| work(&mut values));
        let expected = Vec::from_iter(
            [0, 2]
                .into_iter()
                .flat_map(|row| values[..3].iter().flat_map(move |cells| &cells[row..row + 2]))
                .map(|&cell| cell as f64),
        );

        let graph = Graph::parse_with_outputs(&script, &["r"]).unwrap();
        assert!(Graph::from_json(&graph.to_json()).unwrap() == graph, "seed {seed}");
        let graph = if seed % 4 == 0 { Graph::parse(&graph.to_string()).unwrap() } else { graph };
        let (x, z) = (engine.matrix(2, 2, &counting(4)).unwrap(), engine.matrix(2, 2, &[0.0; 4]).unwrap());
        let inputs = [("X", (&x).into()), ("Z", (&z).into())];
        let inputs = Vec::from_iter(
            inputs.into_iter().filter(|(name, _)| graph.inputs().iter().any(|input| input == name)),
        );
        let results = engine
            .compile_graph(graph)
            .run(&inputs)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{script}"));
        assert_eq!(
            (results.iter().len(), cells(results.get("r").unwrap())),
            (1, expected),
            "seed {seed}\n{script}"
        );
    }
}

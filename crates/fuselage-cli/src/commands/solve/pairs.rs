//! `fuselage pairs`.

use clap::Args;
use fuselage::{Engine, Precision};
use fuselage_io::{Cells, Dense, Order, Staged, Value, write_delimited, zeroed};
use fuselage_solvers::{Cell, Pairs, Products, Schedule, Tally};

use crate::args::{Common, Dtype, Files};
use crate::failure::{Failure, Result};
use crate::inputs::{self, Input, binding};
use crate::output::console::{device_line, print, print_with, tell};
use crate::output::destinations;
use crate::output::progress;

#[derive(Args)]
pub struct AllPairs {
    /// A matrix with a vector in each row. Their products are printed, unless --out is given
    #[arg(required_unless_present = "vectors", conflicts_with_all = ["vectors", "fields"])]
    file: Option<String>,
    /// The number of vectors of the self-check, whose checksum is known
    #[arg(long, value_name = "V", requires = "fields")]
    vectors: Option<u64>,
    /// The length of each of those
    #[arg(long, value_name = "K", requires = "vectors")]
    fields: Option<u64>,
    /// The blocks to cut the vectors into [default: as few as hold at most 8192 each]
    #[arg(long, value_name = "P", value_parser = clap::value_parser!(u64).range(1..))]
    blocks: Option<u64>,
    /// How often to multiply all pairs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    iterations: u64,
    /// Save the matrix of all products
    #[arg(long, value_name = "C=FILE")]
    out: Vec<String>,
    #[command(flatten)]
    files: Files,
}

pub fn pairs(options: &AllPairs, common: &Common) -> Result<()> {
    let saved = destinations::among(&["C"], &options.out, &[])?;
    // f16 is exact for the self-check, but would round a file's values unasked.
    let dtype = common.dtype.unwrap_or(if options.file.is_some() { Dtype::F32 } else { Dtype::F16 });
    let cell: Cell = dtype.name().parse().map_err(|error| Failure::Usage(format!("{error}")))?;
    let word = options.file.as_ref().map(|file| format!("vectors={file}"));
    let bindings = binding::parse(word.as_slice(), &options.files)?;
    if bindings.iter().any(|binding| binding.source.file().is_none()) {
        return Err(Failure::Usage("the vectors must be a file".into()));
    }
    bindings.iter().try_for_each(inputs::check)?;

    // In f64 a file's values are loaded as they are, and rounded only once.
    let engine = Engine::with_options(&common.options().precision(Precision::F64))?;
    let loaded = inputs::load(&bindings, &engine, fuselage::Format::Csr, 0)?;
    let (mut pairs, fields) = match (&loaded[..], options.vectors.zip(options.fields)) {
        ([(_, Input::Matrix(matrix))], _) => {
            (Pairs::of_rows(&engine, matrix, options.blocks, cell)?, matrix.cols())
        }
        (_, Some((vectors, fields))) => {
            (Pairs::self_check(&engine, Schedule::new(vectors, options.blocks)?, fields, cell)?, fields)
        }
        _ => unreachable!("clap asks for a file or for both counts"),
    };
    let is_printed = options.file.is_some() && saved.is_empty();
    let gathered = (is_printed || !saved.is_empty()).then(|| gather(&mut pairs, cell)).transpose()?;
    let tally = match &gathered {
        Some((tally, _)) if options.iterations == 1 => *tally,
        _ => pairs.run(options.iterations, progress::bar("pairs"))?,
    };
    let (schedule, Tally { checksum, time, .. }) = (pairs.schedule(), tally);
    let summary = format!(
        "{}\nvectors: {} of {fields} fields in {cell}\nblocks: {}\niterations: {}\nchecksum: {checksum}\n\
         time: {time:.3?}\nrate: {:.1} GOP/s",
        device_line(&engine),
        schedule.vectors(),
        schedule.blocks(),
        options.iterations,
        tally.rate() / 1e9,
    );
    match gathered {
        Some((_, products)) if is_printed => {
            tell(summary);
            return print_with(|out| write_delimited(out, &products, ','));
        }
        Some((_, products)) => {
            let products = Value::Dense(products);
            let staged =
                saved.iter().map(|(_, file)| Ok(file.stage(&products)?)).collect::<Result<Vec<_>>>()?;
            staged.into_iter().try_for_each(Staged::commit)?;
        }
        None => {}
    }
    print(summary)
}

/// All products on the host: in f32, or in f64 for those of int8, which f32 would round.
fn gather(pairs: &mut Pairs, cell: Cell) -> Result<(Tally, Dense)> {
    let side = pairs.schedule().vectors();
    let mut all =
        if cell == Cell::Int8 { Cells::F64(zeroed(side, side)?) } else { Cells::F32(zeroed(side, side)?) };
    let place = |products: Products| {
        products.mirrored().for_each(|(i, j, product)| match &mut all {
            Cells::F64(all) => all[(i * side + j) as usize] = product,
            Cells::F32(all) => all[(i * side + j) as usize] = product as f32,
            Cells::F16(_) => unreachable!("products are never f16"),
        });
    };
    let tally = pairs.products(place, progress::bar("pairs"))?;
    Ok((tally, Dense::new(side, side, Order::RowMajor, all)?))
}

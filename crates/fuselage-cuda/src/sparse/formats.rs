//! Chooses a second format, and converts patterns and values to it.

use fuselage_codegen::Module;
use fuselage_plan::{Format, FormatMemory, PIECE};
use fuselage_sparse::{Error, Extent, Indices, Result, Scheme};

use super::{Analyst, Array, DevicePattern, word_of};

/// The size of the narrowest value.
const MIN_CELL_BYTES: u64 = 2;
const USUAL_DIAGONALS: u64 = 256;

/// A pattern in a second format, on the device, with the arrays that [`Format`] describes.
#[derive(Default)]
pub struct DeviceFormat {
    format: Format,
    starts: Option<Array>,
    columns: Option<Array>,
    order: Option<Array>,
    lengths: Option<Array>,
    cells: u64,
}

impl DeviceFormat {
    /// The number of values, with the padding.
    pub fn cells(&self) -> u64 {
        self.cells
    }

    /// Its starts, columns, order and lengths, as far as it has them.
    pub fn arrays(&self) -> [Option<&Array>; 4] {
        [&self.starts, &self.columns, &self.order, &self.lengths].map(Option::as_ref)
    }

    /// Where its arrays lie.
    pub fn memory(&self) -> FormatMemory {
        let [starts, columns, order, lengths] = self.arrays().map(|array| array.map_or(0, Array::address));
        let diagonals =
            self.columns.as_ref().filter(|_| self.format == Format::Banded).map_or(0, |offsets| offsets.len);
        FormatMemory { starts, columns, order, lengths, diagonals }
    }
}

/// The rows of SELL in their slots.
struct Slots {
    order: Array,
    lengths: Array,
    /// The cells of each chunk, and room for one more number.
    sizes: Array,
    cells: u128,
    entries: u64,
}

impl Analyst<'_> {
    fn convert_each(&self, entry: &'static str, items: u64, parameters: &[&[u64]]) -> Result<()> {
        self.launch(Module::Formats, entry, items, parameters)
    }

    /// The scheme that [`Scheme::choose`] gives for the same pattern.
    pub fn choose(&self, pattern: &DevicePattern) -> Result<Scheme> {
        let padding =
            |chunk, sigma| self.slots(pattern, chunk, sigma).map(|slots| (slots.cells, slots.entries));
        Scheme::choose_by(pattern.extent, &|most| Ok(self.diagonals(pattern, most)?.is_some()), &padding)
    }

    /// The ascending offsets of the diagonals that have entries, unless there are more than `most`.
    fn diagonals(&self, pattern: &DevicePattern, most: u64) -> Result<Option<Vec<u64>>> {
        if let Some(known) = pattern.diagonals.get() {
            return Ok((known.len() as u64 <= most).then(|| known.clone()));
        }
        let Extent { rows, cols, entries, .. } = pattern.extent;
        let table = self.zeros((4 * most.min(rows + cols).max(1)).next_power_of_two(), true)?;
        let [found] = self.counted(|counts| {
            let sizes = [rows, entries, most, table.len.ilog2().into(), table.address, counts];
            self.convert_each("fuselage_find_diagonals", entries, &[&pattern.words(), &sizes])
        })?;
        if found > most {
            return Ok(None);
        }
        let mut offsets: Vec<u64> =
            self.download(&table, 0..table.len)?.iter().filter_map(|key| key.checked_sub(1)).collect();
        offsets.sort_unstable();
        Ok(Some(pattern.diagonals.get_or_init(|| offsets).clone()))
    }

    fn slots(&self, pattern: &DevicePattern, chunk: u32, sigma: u32) -> Result<Slots> {
        let (Extent { rows, wide, .. }, starts) = (pattern.extent, pattern.starts.word());
        let order = if sigma > 1 {
            let limit = rows.div_ceil(sigma.into()) * (PIECE + 1);
            let keys = self.keys(rows, limit)?;
            self.convert_each("fuselage_slot_keys", rows, &[&[starts, rows, sigma.into(), keys.word()]])?;
            self.sort(&keys, limit, wide)?.1
        } else {
            self.copied(None, rows, wide)?
        };
        let chunks = rows.div_ceil(chunk.into());
        let (lengths, sizes) = (self.array(rows, wide)?, self.array(chunks + 1, wide)?);
        self.convert_each("fuselage_slot_lengths", rows, &[&[starts, order.word(), rows, lengths.word()]])?;
        let [depths, entries] = self.counted(|counts| {
            self.convert_each(
                "fuselage_size_chunks",
                chunks,
                &[&[lengths.word(), rows, chunk.into(), sizes.word(), counts]],
            )
        })?;
        Ok(Slots { order, lengths, sizes, cells: u128::from(depths) * u128::from(chunk), entries })
    }

    /// Converts a pattern to a checked scheme. The arrays have its width of index.
    pub fn convert(&self, pattern: &DevicePattern, scheme: Scheme) -> Result<DeviceFormat> {
        let (Extent { rows, cols, entries, wide, .. }, format) = (pattern.extent, scheme.format);
        let max_cells = self.0.capacity() / MIN_CELL_BYTES;
        let too_many = |format, cells, place| Error::Padding { format, entries, cells, place };
        let checked = |format, cells: u128| {
            u64::try_from(cells)
                .ok()
                .filter(|&cells| cells <= max_cells)
                .ok_or(too_many(format, cells, "memory"))
        };
        let empty = DeviceFormat { format, ..DeviceFormat::default() };
        match format {
            Format::Csr => Ok(DeviceFormat { cells: entries, ..empty }),
            Format::Banded => {
                let most = entries.min(max_cells / rows.max(1));
                // The search takes memory for as many diagonals as it allows, and there are usually few.
                let offsets = match self.diagonals(pattern, most.min(USUAL_DIAGONALS))? {
                    None if most > USUAL_DIAGONALS => self.diagonals(pattern, most)?,
                    found => found,
                };
                let diagonals = offsets.as_ref().map_or(most + 1, |offsets| offsets.len() as u64);
                let cells = checked("banded", u128::from(diagonals) * u128::from(rows))?;
                Ok(DeviceFormat {
                    columns: Some(self.upload(&Indices::U64(offsets.unwrap_or_default()))?),
                    cells,
                    ..empty
                })
            }
            Format::Sell { chunk } => {
                let Slots { order, lengths, sizes, cells, .. } = self.slots(pattern, chunk, scheme.sigma)?;
                let cells = checked("sell", cells)?;
                if !wide && cells > u32::MAX.into() {
                    return Err(too_many("sell", cells.into(), "32-bit indices"));
                }
                self.scan(&sizes)?;
                let columns = self.array(cells, wide).map_err(|error| match error {
                    Error::Device(fuselage_runtime::Error::OutOfMemory(_)) => {
                        too_many("sell", cells.into(), "memory")
                    }
                    other => other,
                })?;
                let sell = DeviceFormat {
                    starts: Some(sizes),
                    order: Some(order),
                    lengths: Some(lengths),
                    cells,
                    ..empty
                };
                // SAFETY: the pattern has a column for each entry, and the new array one for each cell.
                unsafe {
                    self.arrange(
                        pattern,
                        &sell,
                        columns.kind().bytes(),
                        [pattern.columns.address, columns.address],
                    )
                }?;
                Ok(DeviceFormat { columns: Some(columns), ..sell })
            }
            Format::Bcsr { height, width } => {
                let (height, width) = (u64::from(height), u64::from(width));
                let blocks = (rows.div_ceil(height), cols.div_ceil(width));
                let uncountable = || {
                    Error::Malformed(format!("the blocks of {rows} x {cols} cannot be numbered in 64 bits"))
                };
                let keys = self.keys(entries, blocks.0.checked_mul(blocks.1).ok_or_else(uncountable)?)?;
                let sizes = [rows, entries, height, width, blocks.1, keys.word()];
                self.each("fuselage_entry_keys", entries, &[&pattern.words(), &sizes])?;
                let ([starts, columns], _) = self.assemble(keys, blocks, wide)?;
                let cells = checked("bcsr", u128::from(columns.len) * u128::from(height * width))?;
                Ok(DeviceFormat { starts: Some(starts), columns: Some(columns), cells, ..empty })
            }
        }
    }

    /// Writes the items of a pattern's entries, each of so many `bytes`, in a format that was made from it.
    ///
    /// # Safety
    /// `from` must have an item for each entry, and `to` room for one for each of the format's cells.
    pub unsafe fn arrange(
        &self,
        pattern: &DevicePattern,
        format: &DeviceFormat,
        bytes: u64,
        [from, to]: [u64; 2],
    ) -> Result<()> {
        let (Extent { rows, entries, .. }, items) = (pattern.extent, [bytes, from, to]);
        let [starts, columns, order, lengths] = format.arrays().map(word_of);
        match format.format {
            _ if format.cells == 0 => Ok(()),
            Format::Csr => unreachable!("compressed rows are no second format"),
            Format::Banded => {
                let FormatMemory { columns: offsets, diagonals, .. } = format.memory();
                self.convert_each(
                    "fuselage_fill_banded",
                    rows,
                    &[&pattern.words(), &[rows, offsets, diagonals], &items],
                )
            }
            Format::Sell { chunk } => {
                let slots = [pattern.starts.word(), starts, order, lengths, rows, chunk.into()];
                self.convert_each(
                    "fuselage_fill_sell",
                    rows.next_multiple_of(chunk.into()),
                    &[&slots, &items],
                )
            }
            Format::Bcsr { height, width } => {
                // SAFETY: the caller vouches for the cells.
                unsafe { self.0.clear(to, format.cells * bytes) }?;
                let blocks = [rows, entries, starts, columns, height.into(), width.into()];
                self.convert_each("fuselage_fill_bcsr", entries, &[&pattern.words(), &blocks, &items])
            }
        }
    }
}

//! Checks, derives and converts sparse patterns on a GPU, with the same results as `fuselage-sparse` has on the host.
//!
//! No array travels to the host. An analysis waits only for a few counts, by which it sizes its arrays. It sees the GPU
//! as a [`Machine`], so that the tests' simulated device can run it too.

mod derive;
mod entry;
mod formats;
mod product;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use fuselage_codegen::{ANALYSIS_THREADS, Module, Sequence, Sort, Unsigned};
use fuselage_ir::Storage;
use fuselage_plan::{PIECE, PatternMemory};
use fuselage_runtime::Error::OutOfMemory;
use fuselage_sparse::{Error, Extent, Indices, Result, zeroed};

pub use self::entry::Entered;
pub use self::formats::DeviceFormat;

/// Keeps some device memory alive. Once it is dropped, the memory may serve work that is queued later.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// What an analysis needs of a device. All its work takes effect in the order of the calls.
///
/// The unsafe methods require that all addresses are of live memory of this device, with the sizes that the work needs.
pub trait Machine {
    /// The most blocks that a launch should have. Their threads loop over the rest of the work.
    fn max_blocks(&self) -> u64;

    /// The size of its memory.
    fn capacity(&self) -> u64;

    /// The address of new memory with any content, aligned to 16.
    fn allocate(&self, bytes: u64) -> fuselage_runtime::Result<(u64, Owner)>;

    /// Runs the launches that `work` adds, with scratch memory of its own.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn run(&self, module: Module, work: &dyn Fn(&mut Sequence)) -> fuselage_runtime::Result<()>;

    /// Sets bytes to zero.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn clear(&self, address: u64, bytes: u64) -> fuselage_runtime::Result<()>;

    /// Waits, and copies bytes to the host.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> fuselage_runtime::Result<()>;

    /// Copies bytes from the host.
    ///
    /// # Safety
    /// See the trait.
    unsafe fn write(&self, address: u64, bytes: &[u8]) -> fuselage_runtime::Result<()>;
}

/// An array of indices on the device.
#[derive(Clone)]
pub struct Array {
    address: u64,
    len: u64,
    wide: bool,
    _owner: Owner,
}

impl Array {
    /// # Safety
    /// `owner` must keep so many indices alive at `address`, which is aligned to 16, and they must not change.
    pub unsafe fn new(address: u64, len: u64, wide: bool, owner: Owner) -> Self {
        Self { address, len, wide, _owner: owner }
    }

    /// The address of the first index.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The number of indices.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.len * self.kind().bytes()
    }

    fn kind(&self) -> Unsigned {
        if self.wide { Unsigned::U64 } else { Unsigned::U32 }
    }

    /// The array as a kernel's `fl::Indices`.
    fn word(&self) -> u64 {
        self.address | u64::from(self.wide)
    }
}

/// An array that may be absent, as a kernel's `fl::Indices`.
fn word_of(array: Option<&Array>) -> u64 {
    array.map_or(0, Array::word)
}

/// A dense matrix on the device.
#[derive(Clone, Copy, Debug)]
pub struct Cells {
    /// The address of its first cell.
    pub address: u64,
    /// The type of its cells.
    pub storage: Storage,
    /// The number of its rows.
    pub rows: u64,
    /// The cells from one row to the next, and from one column to the next.
    pub strides: (u64, u64),
}

/// The `type` of a kernel's `fl::Cells`.
fn type_of(storage: Storage) -> u64 {
    let types = [Storage::F64, Storage::F32, Storage::F16, Storage::Bf16];
    types.iter().position(|&known| known == storage).expect("kernels read every storage") as u64
}

/// A checked pattern in compressed rows, on the device.
#[derive(Clone)]
pub struct DevicePattern {
    extent: Extent,
    starts: Array,
    columns: Array,
    /// A pair of u64 for each piece of a long row.
    pieces: Option<Array>,
    /// The offsets of its diagonals, if they have been found.
    diagonals: OnceLock<Vec<u64>>,
}

impl DevicePattern {
    /// Its counts.
    pub fn extent(&self) -> Extent {
        self.extent
    }

    /// The position of each row's first entry and then the number of entries, and the column of each entry.
    pub fn arrays(&self) -> [&Array; 2] {
        [&self.starts, &self.columns]
    }

    /// The row and the number in that row of each piece, if it has a long row.
    pub fn pieces(&self) -> Option<&Array> {
        self.pieces.as_ref()
    }

    /// Where its arrays lie.
    pub fn memory(&self) -> PatternMemory {
        let (pieces, piece_count) =
            self.pieces.as_ref().map_or((0, 0), |pieces| (pieces.address, pieces.len / 2));
        let (entries, starts, columns) = (self.extent.entries, self.starts.address, self.columns.address);
        PatternMemory { entries, starts, columns, piece_count, pieces, ..PatternMemory::default() }
    }

    /// The parameters for its two arrays.
    fn words(&self) -> [u64; 2] {
        self.arrays().map(Array::word)
    }
}

/// The entries, the longest row and the pieces, as `fuselage_measure` counts them.
type Measures = [u64; 3];

/// Does analyses on a machine.
///
/// Its kernels stay inside the arrays that it sizes itself, and inside those of checked patterns.
pub struct Analyst<'a>(pub &'a dyn Machine);

impl Analyst<'_> {
    fn array(&self, len: u64, wide: bool) -> Result<Array> {
        let (address, owner) =
            self.0.allocate(len.saturating_mul(if wide { 8 } else { 4 })).map_err(|error| match error {
                OutOfMemory(why) => OutOfMemory(format!("an array for a sparse matrix does not fit: {why}")),
                other => other,
            })?;
        Ok(Array { address, len, wide, _owner: owner })
    }

    fn zeros(&self, len: u64, wide: bool) -> Result<Array> {
        let array = self.array(len, wide)?;
        // SAFETY: these are the bytes of a new array.
        unsafe { self.0.clear(array.address, array.bytes()) }?;
        Ok(array)
    }

    /// An index for each entry of a new pattern.
    fn entries(&self, Extent { rows, cols, entries, wide, .. }: Extent) -> Result<Array> {
        self.array(entries, wide).map_err(|error| match error {
            Error::Device(OutOfMemory(_)) => Error::TooManyEntries { rows, cols, entries },
            other => other,
        })
    }

    /// Launches a kernel whose threads share so many items.
    fn launch(&self, module: Module, entry: &'static str, items: u64, parameters: &[&[u64]]) -> Result<()> {
        let (blocks, parameters) =
            (items.div_ceil(ANALYSIS_THREADS).min(self.0.max_blocks()), parameters.concat());
        // SAFETY: see the type. Memory that is dropped meanwhile is reused only by later work.
        Ok(unsafe { self.0.run(module, &|sequence| sequence.push(entry, blocks, &parameters)) }?)
    }

    /// The same for a kernel of `patterns.cu`.
    fn each(&self, entry: &'static str, items: u64, parameters: &[&[u64]]) -> Result<()> {
        self.launch(Module::Patterns, entry, items, parameters)
    }

    /// Gives `work` the address of `N` words of 0, and waits for what its kernels leave there.
    fn counted<const N: usize>(&self, work: impl FnOnce(u64) -> Result<()>) -> Result<[u64; N]> {
        let (words, mut counts) = (self.zeros(N as u64, true)?, [0; N]);
        work(words.address)?;
        // SAFETY: the array has as many words.
        unsafe { self.0.read(words.address, bytemuck::cast_slice_mut(&mut counts)) }?;
        Ok(counts)
    }

    /// Turns all but the last number of an array into their running total from 0, which ends in the last.
    fn scan(&self, array: &Array) -> Result<()> {
        let (kind, last) = (array.kind(), array.address + array.bytes() - array.kind().bytes());
        // SAFETY: the scan stays within the array.
        unsafe {
            self.0.clear(last, kind.bytes())?;
            Ok(self.0.run(Module::Scan(kind), &|sequence| {
                sequence.exclusive_scan(kind, [array.address; 2], array.len)
            })?)
        }
    }

    /// The last index of an array.
    fn last(&self, array: &Array) -> Result<u64> {
        let (mut bytes, size) = ([0; 8], array.kind().bytes());
        // SAFETY: the bytes are those of the last index.
        unsafe { self.0.read(array.address + array.bytes() - size, &mut bytes[..size as usize]) }?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Room for `len` keys that are under `limit`.
    fn keys(&self, len: u64, limit: u64) -> Result<Array> {
        self.array(len, limit > 1 << 32)
    }

    /// Keys that are under `limit` in ascending order, and the position that each had. Equal ones keep their order.
    fn sort(&self, keys: &Array, limit: u64, wide_positions: bool) -> Result<(Array, Array)> {
        let (sorted, positions) = (self.array(keys.len, keys.wide)?, self.array(keys.len, false)?);
        let sort = Sort {
            keys: keys.address,
            count: keys.len,
            bits: 0..u64::BITS - limit.saturating_sub(1).leading_zeros(),
            sorted_keys: Some(sorted.address),
            sorted_payload: Some(positions.address),
            ..Sort::default()
        };
        // SAFETY: all three arrays have a number for each key.
        unsafe { self.0.run(Module::Sort(keys.kind()), &|sequence| sequence.sort(keys.kind(), &sort)) }?;
        Ok((sorted, if wide_positions { self.copied(Some(&positions), keys.len, true)? } else { positions }))
    }

    /// A copy of some indices in either width. Without any, the numbers from 0.
    fn copied(&self, from: Option<&Array>, len: u64, wide: bool) -> Result<Array> {
        let to = self.array(len, wide)?;
        self.each("fuselage_copy_indices", len, &[&[word_of(from), len, to.word()]]).map(|()| to)
    }

    /// Writes the item of so many `bytes` at each of `positions` in `from` to `to`.
    ///
    /// # Safety
    /// `from` must have those positions, and `to` room for as many items.
    pub unsafe fn gather(&self, positions: &Array, bytes: u64, [from, to]: [u64; 2]) -> Result<()> {
        self.each("fuselage_gather", positions.len, &[&[positions.word(), positions.len, 1, bytes, from, to]])
    }

    fn measure(&self, sizes: &Array, are_starts: bool, counts: u64) -> Result<()> {
        let rows = sizes.len - 1;
        self.each("fuselage_measure", rows, &[&[sizes.word(), rows, are_starts.into(), counts]])
    }

    /// The pattern of arrays that are known to be right.
    fn pattern(&self, cols: u64, starts: Array, columns: Array) -> Result<DevicePattern> {
        let measures = self.counted(|counts| self.measure(&starts, true, counts))?;
        self.measured_pattern(cols, starts, columns, measures)
    }

    /// The same if they have been measured. As on the host, the pieces are in the order of their first columns.
    fn measured_pattern(
        &self,
        cols: u64,
        starts: Array,
        columns: Array,
        measures: Measures,
    ) -> Result<DevicePattern> {
        let ([entries, longest_row, count], rows) = (measures, starts.len - 1);
        let extent = Extent { rows, cols, entries, longest_row, wide: starts.wide };
        let mut pattern = DevicePattern { extent, starts, columns, pieces: None, diagonals: OnceLock::new() };
        if longest_row > PIECE {
            let (listed, keys, next) =
                (self.array(2 * count, true)?, self.keys(count, cols)?, self.zeros(1, true)?);
            self.each(
                "fuselage_list_pieces",
                rows,
                &[&pattern.words(), &[rows, listed.address, keys.word(), next.address]],
            )?;
            let (order, pieces) = (self.sort(&keys, cols, false)?.1, self.array(2 * count, true)?);
            self.each(
                "fuselage_gather",
                2 * count,
                &[&[order.word(), count, 2, 8, listed.address, pieces.address]],
            )?;
            pattern.pieces = Some(pieces);
        }
        Ok(pattern)
    }

    /// A copy of some indices on the host.
    pub fn download(&self, array: &Array, range: std::ops::Range<u64>) -> Result<Indices> {
        assert!(range.start <= range.end && range.end <= array.len, "the array has no {range:?}");
        let (address, count) = (array.address + range.start * array.kind().bytes(), range.end - range.start);
        // SAFETY: the range lies in the array.
        let read = |bytes: &mut [u8]| unsafe { self.0.read(address, bytes) };
        Ok(if array.wide {
            let mut indices = zeroed(count)?;
            read(bytemuck::cast_slice_mut(&mut indices)).map(|()| Indices::U64(indices))?
        } else {
            let mut indices = zeroed(count)?;
            read(bytemuck::cast_slice_mut(&mut indices)).map(|()| Indices::U32(indices))?
        })
    }

    /// A copy of some indices on the device.
    pub fn upload(&self, indices: &Indices) -> Result<Array> {
        let array = self.array(indices.len() as u64, indices.is_wide())?;
        // SAFETY: the new array has their size.
        unsafe { self.0.write(array.address, indices.bytes()) }?;
        Ok(array)
    }
}

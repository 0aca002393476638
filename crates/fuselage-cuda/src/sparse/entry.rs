//! Checks the arrays that a caller gives, and brings them into order.

use fuselage_ir::Storage;
use fuselage_sparse::{Extent, Result};

use super::{Analyst, Array, DevicePattern, type_of, word_of};

/// A caller's pattern, checked and in order.
pub struct Entered {
    /// The pattern.
    pub pattern: DevicePattern,
    /// None if the caller's entries were in order. Otherwise its row `e` lists those that fall on entry `e`.
    pub runs: Option<[Array; 2]>,
}

impl Analyst<'_> {
    /// The pattern of compressed rows, whose columns may be in any order and may repeat.
    ///
    /// None leaves the arrays to the host: they are broken, which it can explain, or too large to be sorted here.
    pub fn from_rows(&self, cols: u64, starts: Array, columns: Array) -> Result<Option<Entered>> {
        let (rows, entries, arrays) = (starts.len - 1, columns.len, [starts.word(), columns.word()]);
        let [faults, falls, at_starts, measures @ ..] = self.counted::<6>(|counts| {
            self.each(
                "fuselage_check",
                entries.max(rows).max(1),
                &[&arrays, &[rows, cols, entries, counts]],
            )?;
            self.measure(&starts, true, counts + 24)
        })?;
        if faults == 0 && falls == at_starts {
            let pattern = self.measured_pattern(cols, starts, columns, measures)?;
            return Ok(Some(Entered { pattern, runs: None }));
        }
        let Some(cells) = rows.checked_mul(cols).filter(|_| faults == 0) else { return Ok(None) };
        let keys = self.keys(entries, cells)?;
        self.each("fuselage_entry_keys", entries, &[&arrays, &[rows, entries, 1, 1, cols, keys.word()]])?;
        self.entered(keys, (rows, cols), starts.wide)
    }

    /// The same for entries that come in any order. Both arrays must have the same length.
    pub fn from_triplets(
        &self,
        (rows, cols): (u64, u64),
        down: &Array,
        across: &Array,
    ) -> Result<Option<Entered>> {
        let Some(keys) = self.triplet_keys((rows, cols), down, across)? else { return Ok(None) };
        self.entered(keys, (rows, cols), down.wide)
    }

    /// The key `row * cols + column` of each place, if all are in range and there are such keys.
    pub(super) fn triplet_keys(
        &self,
        (rows, cols): (u64, u64),
        down: &Array,
        across: &Array,
    ) -> Result<Option<Array>> {
        assert_eq!(down.len, across.len);
        let Some(cells) = rows.checked_mul(cols) else { return Ok(None) };
        let keys = self.keys(down.len, cells)?;
        let [faults] = self.counted(|counts| {
            let parameters = [down.word(), across.word(), down.len, rows, cols, keys.word(), counts];
            self.each("fuselage_triplet_keys", down.len, &[&parameters])
        })?;
        Ok((faults == 0).then_some(keys))
    }

    fn entered(&self, keys: Array, shape: (u64, u64), wide: bool) -> Result<Option<Entered>> {
        if keys.len > fuselage_codegen::MAX_KEYS {
            return Ok(None);
        }
        let ([starts, columns], runs) = self.assemble(keys, shape, wide)?;
        Ok(Some(Entered { pattern: self.pattern(shape.1, starts, columns)?, runs: Some(runs) }))
    }

    /// The compressed rows of keys that come in any order and may repeat. And those of a square pattern with a row for
    /// each key, whose row `e` lists the keys that fall on entry `e`.
    pub(super) fn assemble(
        &self,
        keys: Array,
        (rows, cols): (u64, u64),
        wide: bool,
    ) -> Result<([Array; 2], [Array; 2])> {
        let count = keys.len;
        let (sorted, positions) = self.sort(&keys, rows * cols, wide)?;
        drop(keys);
        let ranks = self.array(count + 1, false)?;
        self.each("fuselage_mark_distinct", count, &[&[sorted.word(), count, ranks.word()]])?;
        self.scan(&ranks)?;
        let (distinct, runs) = (self.array(self.last(&ranks)?, sorted.wide)?, self.array(count + 1, wide)?);
        let parameters = [sorted.word(), count, ranks.word(), distinct.word(), runs.word()];
        self.each("fuselage_list_distinct", count + 1, &[&parameters])?;
        drop((sorted, ranks));
        Ok((self.compress(&distinct, (rows, cols), wide)?, [runs, positions]))
    }

    /// The compressed rows of ascending keys.
    pub(super) fn compress(&self, keys: &Array, (rows, cols): (u64, u64), wide: bool) -> Result<[Array; 2]> {
        let columns = self.entries(Extent { rows, cols, entries: keys.len, longest_row: 0, wide })?;
        Ok([self.starts_of(keys, (rows, cols), wide, Some(&columns))?, columns])
    }

    /// Where each row starts among ascending keys `row * pitch + column`. It fills `columns` too, if there are any.
    pub(super) fn starts_of(
        &self,
        keys: &Array,
        (rows, pitch): (u64, u64),
        wide: bool,
        columns: Option<&Array>,
    ) -> Result<Array> {
        let starts = self.array(rows.saturating_add(1), wide)?;
        let parameters = [keys.word(), keys.len, rows, pitch, starts.word(), word_of(columns)];
        self.each(
            "fuselage_compress",
            starts.len.max(columns.map_or(0, |columns| columns.len)),
            &[&parameters],
        )?;
        Ok(starts)
    }

    /// Writes the value of each entry: the sum of the caller's values that `runs` lists for it, in f64 and in their order.
    ///
    /// # Safety
    /// `from` must have the caller's values, and `to` room for `entries`. Both are of f64 or both of f32.
    pub unsafe fn sum_repeats(
        &self,
        runs: &[Array; 2],
        entries: u64,
        storage: Storage,
        [from, to]: [u64; 2],
    ) -> Result<()> {
        let parameters = [runs[0].word(), runs[1].word(), entries, from, type_of(storage), to];
        self.each("fuselage_sum_repeats", entries, &[&parameters])
    }
}

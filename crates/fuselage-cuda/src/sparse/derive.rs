//! Follows recipes on the device.

use fuselage_sparse::{Derived, Error, Extent, Method, Recipe, Result, Selection, max_position};

use super::{Analyst, Array, Cells, DevicePattern, Measures, type_of, word_of};

/// The cells in a run of `fuselage_nonzeros`.
const RUN: u64 = 16;

impl Analyst<'_> {
    /// The pattern that a recipe makes of `sources` and of dense matrices.
    ///
    /// # Safety
    /// Their numbers and shapes must fit the recipe, and the dense matrices must not change until this returns.
    pub unsafe fn derive(
        &self,
        recipe: &Recipe,
        sources: &[&DevicePattern],
        cells: &[Cells],
    ) -> Result<Derived<DevicePattern, Array>> {
        let Recipe { rows, cols, wide, .. } = *recipe;
        recipe.check(0)?;
        let compressed = |keys: Array| {
            let [starts, columns] = self.compress(&keys, (rows, cols), wide)?;
            self.pattern(cols, starts, columns)
        };
        let pattern = match recipe.method {
            Method::Transposed => return self.transposed(sources[0]),
            Method::Selected(selection) => {
                return self.select(recipe, selection, sources.first().copied(), cells.first().copied());
            }
            Method::Table => return self.table(recipe, cells[0], cells[1]),
            Method::Union => self.union(recipe, sources[0], sources[1]),
            Method::Cbind | Method::Rbind => self.bind(recipe, sources, 0),
            Method::Product => self.product(recipe, sources[0], sources[1]),
            Method::Reshaped => {
                let Extent { rows, cols, entries, .. } = sources[0].extent;
                let keys = self.keys(entries, rows * cols)?;
                self.each(
                    "fuselage_entry_keys",
                    entries,
                    &[&sources[0].words(), &[rows, entries, 1, 1, cols, keys.word()]],
                )?;
                compressed(keys)
            }
            Method::Nonzeros => compressed(self.nonzeros(recipe, cells[0])?),
        };
        pattern.map(Derived::from)
    }

    fn transposed(&self, source: &DevicePattern) -> Result<Derived<DevicePattern, Array>> {
        let Extent { rows, cols, entries, wide, .. } = source.extent;
        let (sorted, sources) = self.sort(&source.columns, cols, wide)?;
        let starts = self.starts_of(&sorted, (cols, 1), wide, None)?;
        // The sorted columns have served, so their memory takes each entry's row.
        let (row_of, columns) = (sorted, self.entries(Extent { rows: cols, cols: rows, ..source.extent })?);
        self.each(
            "fuselage_entry_keys",
            entries,
            &[&[source.starts.word(), 0, rows, entries, 1, 1, 1, row_of.word()]],
        )?;
        // SAFETY: all three have an index for each entry.
        unsafe { self.gather(&sources, columns.kind().bytes(), [row_of.address, columns.address]) }?;
        Ok(Derived { sources: Some(sources), ..self.pattern(rows, starts, columns)?.into() })
    }

    /// Positions from 1 as indices from 0. `operand` is their column's number among the recipe's dense matrices.
    fn positions(&self, cells: Cells, count: u64, operand: usize) -> Result<Array> {
        let (indices, size) = (self.keys(cells.rows, count)?, cells.storage.bytes());
        let [bad] = self.counted(|counts| {
            let column = [cells.address, type_of(cells.storage), cells.strides.0, cells.rows];
            self.each(
                "fuselage_positions",
                cells.rows,
                &[&column, &[count.min(max_position(cells.storage)), indices.word(), counts]],
            )
        })?;
        if bad == 0 {
            return Ok(indices);
        }
        let mut bytes = [0; 8];
        // SAFETY: the kernel has read this very cell.
        unsafe { self.0.read(cells.address + !bad * cells.strides.0 * size, &mut bytes[..size as usize]) }?;
        Err(Error::Position { operand, value: fuselage_sparse::decode(bytes, cells.storage), count })
    }

    /// Turns the lengths of the rows into their starts, and gives room for the columns.
    pub(super) fn lay_out(&self, recipe: &Recipe, lengths: &Array) -> Result<(Array, Measures)> {
        let measures @ [entries, ..]: Measures =
            self.counted(|counts| self.measure(lengths, false, counts))?;
        recipe.check(entries)?;
        self.scan(lengths)?;
        let Recipe { rows, cols, wide, .. } = *recipe;
        Ok((self.entries(Extent { rows, cols, entries, longest_row: 0, wide })?, measures))
    }

    fn select(
        &self,
        recipe: &Recipe,
        Selection { first_row, row_step, first_col, band, stretches, keeps_sources }: Selection,
        source: Option<&DevicePattern>,
        listed: Option<Cells>,
    ) -> Result<Derived<DevicePattern, Array>> {
        let (Recipe { rows, cols, wide, .. }, [source_starts, taken]) =
            (*recipe, source.map_or([0; 2], DevicePattern::words));
        let (height, taken) =
            (source.map_or(rows, |source| source.extent.rows), if stretches { 0 } else { taken });
        let listed = listed.map(|cells| self.positions(cells, height, 0)).transpose()?;
        let (starts, firsts) = (self.array(rows.saturating_add(1), wide)?, self.array(rows, true)?);
        let edges =
            [band.0, band.1.saturating_add(1)].map(|edge| edge.clamp(-(rows as i64), cols as i64) as u64);
        let from = [
            source_starts,
            taken,
            height,
            word_of(listed.as_ref()),
            first_row as u64,
            row_step as u64,
            first_col as u64,
        ];
        self.each(
            "fuselage_select_rows",
            rows,
            &[&from, &edges, &[rows, cols, starts.word(), firsts.address]],
        )?;
        let (columns, measures @ [entries, ..]) = self.lay_out(recipe, &starts)?;
        let sources = keeps_sources.then(|| self.array(entries, wide)).transpose()?;
        let from = [starts.word(), rows, entries, firsts.address, taken, first_col as u64];
        self.each(
            "fuselage_select_entries",
            entries,
            &[&from, &[columns.word(), word_of(sources.as_ref())]],
        )?;
        Ok(Derived { sources, ..self.measured_pattern(cols, starts, columns, measures)?.into() })
    }

    fn union(&self, recipe: &Recipe, left: &DevicePattern, right: &DevicePattern) -> Result<DevicePattern> {
        let (Recipe { rows, cols, wide, .. }, both) = (*recipe, [left.words(), right.words()].concat());
        let extra = self.array(right.extent.entries + 1, right.extent.wide)?;
        self.each(
            "fuselage_mark_extra",
            right.extent.entries,
            &[&both, &[rows, right.extent.entries, extra.word()]],
        )?;
        self.scan(&extra)?;
        let entries = left.extent.entries + self.last(&extra)?;
        recipe.check(entries)?;
        let (starts, columns) =
            (self.array(rows + 1, wide)?, self.entries(Extent { entries, wide, ..left.extent })?);
        self.each(
            "fuselage_unite",
            entries.max(rows + 1),
            &[&both, &[rows, extra.word(), starts.word(), columns.word()]],
        )?;
        self.pattern(cols, starts, columns)
    }

    /// The union of some parts of a bind, each at its place from the column or row `first` on.
    fn bind(&self, recipe: &Recipe, parts: &[&DevicePattern], first: u64) -> Result<DevicePattern> {
        let stacks = recipe.method == Method::Rbind;
        if let [only] = parts {
            let (first_row, first_col) = if stacks { (-(first as i64), 0) } else { (0, -(first as i64)) };
            return Ok(self
                .select(recipe, Selection { first_row, first_col, ..Selection::ALL }, Some(only), None)?
                .pattern);
        }
        let (before, after) = parts.split_at(parts.len() / 2);
        let counts = before.iter().map(|part| if stacks { part.extent.rows } else { part.extent.cols });
        let middle = first + counts.sum::<u64>();
        self.union(recipe, &self.bind(recipe, before, first)?, &self.bind(recipe, after, middle)?)
    }

    /// The places, by rows, of the cells that are not 0.
    fn nonzeros(&self, recipe: &Recipe, cells: Cells) -> Result<Array> {
        let (Recipe { rows, cols, .. }, Cells { address, storage, strides, .. }) = (*recipe, cells);
        let (matrix, runs) =
            ([address, type_of(storage), strides.0, strides.1, rows, cols], (rows * cols).div_ceil(RUN));
        let starts = self.keys(runs + 1, rows * cols + 1)?;
        self.each("fuselage_nonzeros", runs, &[&matrix, &[starts.word(), 0]])?;
        self.scan(&starts)?;
        let entries = self.last(&starts)?;
        recipe.check(entries)?;
        let keys = self.keys(entries, rows * cols)?;
        self.each("fuselage_nonzeros", runs, &[&matrix, &[starts.word(), keys.word()]]).map(|()| keys)
    }

    fn table(&self, recipe: &Recipe, down: Cells, across: Cells) -> Result<Derived<DevicePattern, Array>> {
        let (Recipe { rows, cols, wide, .. }, count) = (*recipe, down.rows);
        recipe.check(count)?;
        let (down, across) = (self.positions(down, rows, 0)?, self.positions(across, cols, 1)?);
        let keys = self.triplet_keys((rows, cols), &down, &across)?.expect("a value's cells can be counted");
        drop((down, across));
        let ([starts, columns], [runs, positions]) = self.assemble(keys, (rows, cols), wide)?;
        Ok(Derived {
            runs: Some(self.pattern(count, runs, positions)?),
            ..self.pattern(cols, starts, columns)?.into()
        })
    }
}

//! The pattern of a product of two sparse matrices. Beside the result, it takes one byte for each row.

use fuselage_codegen::{ANALYSIS_THREADS, Module};
use fuselage_sparse::{Recipe, Result};

use super::{Analyst, DevicePattern};

/// The kernel for each class of row in `product_pattern.cu`, and the threads that it gives a row. The last gives it a block.
const KERNELS: [(&str, u64); 4] = [
    ("fuselage_sort_short_rows", 8),
    ("fuselage_sort_middle_rows", 32),
    ("fuselage_sort_long_rows", 32),
    ("fuselage_mark_rows", ANALYSIS_THREADS),
];

impl Analyst<'_> {
    pub(super) fn product(
        &self,
        recipe: &Recipe,
        left: &DevicePattern,
        right: &DevicePattern,
    ) -> Result<DevicePattern> {
        let Recipe { rows, cols, wide, .. } = *recipe;
        let (starts, (classes, _owner)) = (self.array(rows + 1, wide)?, self.0.allocate(rows)?);
        let operands = [&left.words()[..], &right.words(), &[rows, cols, classes]].concat();
        let occurs: [u64; KERNELS.len()] = self.counted(|counts| {
            self.launch(Module::ProductPattern, "fuselage_classify_rows", rows, &[&operands, &[counts]])
        })?;
        let pass = |columns: u64| {
            KERNELS.iter().zip(occurs).filter(|&(_, occurs)| occurs > 0).try_for_each(
                |(&(entry, threads), _)| {
                    self.launch(
                        Module::ProductPattern,
                        entry,
                        rows * threads,
                        &[&operands, &[starts.word(), columns]],
                    )
                },
            )
        };
        pass(0)?;
        let (columns, measures) = self.lay_out(recipe, &starts)?;
        pass(columns.word())?;
        self.measured_pattern(cols, starts, columns, measures)
    }
}

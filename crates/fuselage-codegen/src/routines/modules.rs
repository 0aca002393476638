//! The kernels that belong to no plan: those that analyse sparse patterns, and the sort and the scan that they use.

use fuselage_ir::Storage;
use fuselage_plan::Limits;

use super::{Source, Unsigned};

/// The threads in a block of each kernel that analyses patterns, as in `analysis.cuh`.
pub const ANALYSIS_THREADS: u64 = 256;
const REGISTERS: u64 = 40;

/// A set of entry points that are compiled together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Module {
    /// Those of `patterns.cu`.
    Patterns,
    /// Those of `formats.cu`.
    Formats,
    /// Those of `product_pattern.cu`.
    ProductPattern,
    /// Those that [`Sequence::sort`](crate::Sequence::sort) launches for such keys.
    Sort(Unsigned),
    /// Those that [`Sequence::exclusive_scan`](crate::Sequence::exclusive_scan) launches for such numbers.
    Scan(Unsigned),
}

/// The shared memory for so many words of each thread, with a spare word after every 32.
const fn skewed_words(each: u64) -> u64 {
    4 * each * ANALYSIS_THREADS / 32 * 33
}

const PATTERNS: &str = "measure check list_pieces gather copy_indices entry_keys triplet_keys positions nonzeros \
                        mark_distinct list_distinct compress sum_repeats select_rows select_entries mark_extra unite";
const FORMATS: &str = "find_diagonals fill_banded slot_keys slot_lengths size_chunks fill_sell fill_bcsr";
/// With the shared memory of each. The bitmap follows a u64 and an int for each warp.
const PRODUCT_PATTERN: [(&str, u64); 5] = [
    ("classify_rows", 0),
    ("sort_short_rows", skewed_words(8)),
    ("sort_middle_rows", skewed_words(8)),
    ("sort_long_rows", skewed_words(32)),
    ("mark_rows", 12 * ANALYSIS_THREADS / 32 + skewed_words(32)),
];

impl Module {
    /// Its source, and a title for that.
    pub(crate) fn source(self, limits: Limits) -> (Source, &'static str) {
        let plain = |names: &'static str| names.split_whitespace().map(|name| (name, 0)).collect();
        let (template, entries, title): (_, Vec<_>, _) = match self {
            Self::Sort(key) => return (Source::of_sort(key, limits), "A stable radix sort"),
            Self::Scan(cell) => return (Source::of_scan(cell, limits), "An exclusive scan"),
            Self::Patterns => ("patterns.cu", plain(PATTERNS), "Sparse patterns"),
            Self::Formats => ("formats.cu", plain(FORMATS), "Sparse formats"),
            Self::ProductPattern => {
                ("product_pattern.cu", PRODUCT_PATTERN.into(), "The pattern of a sparse product")
            }
        };
        let mut source = Source::new(Storage::F64, limits);
        source.part(template, "analysis.cuh");
        for (name, shared_bytes) in entries {
            source.entry(&format!("fuselage_{name}"), ANALYSIS_THREADS, REGISTERS, shared_bytes);
        }
        (source, title)
    }
}

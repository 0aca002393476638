//! The kernels that belong to no plan: those that analyse sparse patterns, and the sort and the scan that they use.

use fuselage_ir::Storage;
use fuselage_plan::Limits;

use super::product::ranges_bytes;
use super::{Source, Unsigned};

/// The threads in a block of most kernels that analyse patterns, as in `analysis.cuh`.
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

/// The shared memory for so many words, with a spare word after every 32.
const fn skewed_bytes(words: u64) -> u64 {
    4 * words / 32 * 33
}

const PATTERNS: &str = "measure check list_pieces gather copy_indices entry_keys triplet_keys positions nonzeros \
                        mark_distinct list_distinct compress sum_repeats select_rows select_entries mark_extra unite";
const FORMATS: &str = "find_diagonals fill_banded slot_keys slot_lengths size_chunks fill_sell fill_bcsr";
/// With the shared memory of each.
const PRODUCT_PATTERN: [(&str, u64); 4] = [
    ("classify_rows", 0),
    ("sort_short_rows", skewed_bytes(8 * ANALYSIS_THREADS)),
    ("sort_middle_rows", skewed_bytes(8 * ANALYSIS_THREADS)),
    ("sort_long_rows", skewed_bytes(32 * ANALYSIS_THREADS)),
];

/// Declares the kernel for the longest rows of a product's pattern, with the largest block and bitmap that fit.
fn mark_rows(source: &mut Source) {
    const THREADS: u64 = Limits::BLOCK_THREADS;
    let bytes = |words: u64| ranges_bytes(THREADS) + 8 * THREADS / 32 + skewed_bytes(words * THREADS);
    let words =
        [32, 16].into_iter().find(|&words| bytes(words) <= source.limits.block_shared_bytes).unwrap_or(8);
    source.set("mark_words", words);
    source.entry("fuselage_mark_rows", THREADS, Limits::REGISTERS / THREADS, bytes(words));
}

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
        if self == Self::ProductPattern {
            mark_rows(&mut source);
        }
        (source, title)
    }
}

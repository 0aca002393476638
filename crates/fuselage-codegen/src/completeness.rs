//! Fails the build if an aggregate has no state in the headers. NVRTC would find that only at run time.

use fuselage_ir::Agg;

const HEADER: &[u8] =
    concat!(include_str!("../headers/aggregates.cuh"), include_str!("../headers/sums.cuh")).as_bytes();

const fn stands_at(position: usize, word: &[u8]) -> bool {
    let mut matched = 0;
    while matched < word.len()
        && position + matched < HEADER.len()
        && HEADER[position + matched] == word[matched]
    {
        matched += 1;
    }
    matched == word.len()
}

/// Whether the header has `using NAME ` or `struct NAME `.
const fn defines(name: &[u8]) -> bool {
    let mut at = "struct ".len();
    while at < HEADER.len() {
        let is_word = HEADER[at] == name[0] && stands_at(at, name) && stands_at(at + name.len(), b" ");
        if is_word
            && (stands_at(at - "using ".len(), b"using ") || stands_at(at - "struct ".len(), b"struct "))
        {
            return true;
        }
        at += 1;
    }
    false
}

const _: () = {
    let mut index = 0;
    while index < Agg::VARIANTS.len() {
        assert!(
            defines(Agg::VARIANTS[index].as_bytes()),
            "an aggregate has no state in headers/aggregates.cuh"
        );
        index += 1;
    }
};

// The unsigned keys by which numbers are sorted and selected, a digit at a time.
#pragma once
#include "grid.cuh"
#include "numbers.cuh"

namespace fl {

constexpr int DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS;

template <int BYTES> struct Widths;
template <> struct Widths<4> { using Key = unsigned; using Real = float; };
template <> struct Widths<8> { using Key = u64; using Real = double; };

template <class T> using KeyOf = typename Widths<sizeof(T)>::Key;
template <class T> using RealOf = typename Widths<sizeof(T)>::Real;

// Keys ascend as their numbers do. Both zeros have one key, and every NaN has the greatest.
template <class T> FL_INLINE KeyOf<T> key_of(T number) {
    using Key = KeyOf<T>;
    const Key bits = same_bits<Key>(number + T(0)), sign = Key(1) << (8 * sizeof(T) - 1);
    return number != number ? ~Key(0) : bits & sign ? ~bits : bits | sign;
}

template <class Key> FL_INLINE RealOf<Key> number_of(Key key) {
    const Key sign = Key(1) << (8 * sizeof(Key) - 1);
    return same_bits<RealOf<Key>>(key & sign ? key ^ sign : ~key);
}

}  // namespace fl

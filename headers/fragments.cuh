// The methods by which the tensor cores multiply. A step multiplies 16 rows by 8 columns over 4 * RUN inner positions.
// A lane gives RUN of these positions for two rows (`Left`) and for one column (`Run`). The 32 lanes' runs make a
// fragment, which takes WORDS words of shared memory.
//
// `prepare` converts runs of cells, and calls `take` with the number and the `Run` of each.
// `multiply` adds STEPS steps to a lane's sums. The fragment for step s and the n-th 8 columns is number
// `s * STEP_STRIDE + n * GROUP_STRIDE` from word `right`. It calls `meanwhile` once, while the tensor cores work.
// The bits of a sum depend only on its two vectors and on which of them is the script's left operand (EXCHANGED if the
// right one is), so a cell that is computed twice is the same both times.
#pragma once
#include "mma.cuh"
#include "numbers.cuh"

namespace fl {

struct Doubles {
    static constexpr int RUN = 2, CHAIN = 1, WORDS = 128;
    using Run = Pack<double, RUN>;
    struct Left { double at[4]; };

    template <class S, int N, class F> static FL_INLINE void prepare(const Pack<S, RUN> (&cells)[N], F take) {
        FL_FOR(n, N) take(n, Run{{convert<double>(cells[n].at[0]), convert<double>(cells[n].at[1])}});
    }
    static FL_INLINE void set(Left& left, int row, Run run) { FL_FOR(i, 2) left.at[2 * i + row] = run.at[i]; }
    // Fragments that are held come straight from loads, whose registers are in another order. The compiler would copy
    // them for every product, unless something writes them once that it cannot repeat. The whole warp must call.
    static FL_INLINE void hold(Left& left) { FL_FOR(i, 4) left.at[i] = read_lane(left.at[i], threadIdx.x % 32); }
    static FL_INLINE Run* runs(int word) { return (Run*)(shared_memory() + 4 * word); }
    static FL_INLINE void store(int word, int fragment, int lane, Run run) { runs(word)[32 * fragment + lane] = run; }
    static FL_INLINE void release() {}

    template <int STEP_STRIDE, int GROUP_STRIDE, bool EXCHANGED, int ROWS, int COUNT, int STEPS, class F>
    static FL_INLINE void multiply(double (&sums)[ROWS][COUNT], const Left (&left)[ROWS / 2][STEPS], int right,
                                   F meanwhile) {
        // Two steps at once are faster, unless they are all that there are.
        constexpr int PAIRS = STEPS > 2 ? STEPS / 2 : 0;
        const auto run = [=](int s, int n) { return (runs(right) + threadIdx.x % 32)[32 * (s * STEP_STRIDE + n * GROUP_STRIDE)]; };
        meanwhile();
        FL_FOR(p, PAIRS) FL_FOR(n, COUNT / 2) {
            const Run first = run(2 * p, n), second = run(2 * p + 1, n);
            FL_FOR(m, ROWS / 2) {
                multiply_doubles(sums[2 * m] + 2 * n, sums[2 * m + 1] + 2 * n, left[m][2 * p].at, first.at,
                                 left[m][2 * p + 1].at, second.at);
            }
        }
        FL_FOR(s, STEPS - 2 * PAIRS) FL_FOR(n, COUNT / 2) {
            const Run last = run(2 * PAIRS + s, n);
            FL_FOR(m, ROWS / 2) multiply_doubles(sums[2 * m] + 2 * n, sums[2 * m + 1] + 2 * n, left[m][2 * PAIRS + s].at, last.at);
        }
    }
};

// Numbers that are the sum of PARTS words, a high one and perhaps a low one. The product of two low parts is left out.
// The tensor cores round their sums towards zero, so they only sum a short chain of steps, small products first, and
// the chains are added outside them (Ootomo and Yokota, 2022).
template <Word WORD, int PARTS> struct Words {
    static constexpr int RUN = WORD == Word::TF32 ? 2 : 4, CHAIN = 16 / RUN, WORDS = 64 * PARTS;
    struct Run { unsigned parts[PARTS][2]; };
    struct Left { unsigned parts[PARTS][4]; };

    static FL_INLINE void set(Left& left, int row, Run run) {
        FL_FOR(p, PARTS) FL_FOR(i, 2) left.parts[p][2 * i + row] = run.parts[p][i];
    }
    static FL_INLINE void hold(Left&) {}
    static FL_INLINE void store(int word, int fragment, int lane, Run run) {
        unsigned* const own = (unsigned*)shared_memory() + word + lane;
        FL_FOR(p, PARTS) FL_FOR(i, 2) own[fragment * WORDS + 64 * p + 32 * i] = run.parts[p][i];
    }
    static FL_INLINE void release() { release_operands(); }

    template <int STEP_STRIDE, int GROUP_STRIDE, bool EXCHANGED, int ROWS, int COUNT, int STEPS, class F>
    static FL_INLINE void multiply(float (&sums)[ROWS][COUNT], const Left (&left)[ROWS / 2][STEPS], int right, F meanwhile) {
        FL_FOR(link, (STEPS + CHAIN - 1) / CHAIN) {
            const int first = link * CHAIN, steps = lesser(STEPS - first, +CHAIN);
            float chain[ROWS][COUNT];
            const auto step = [&](int s, int left_part, int right_part, bool adds) {
                const int word = right + (first + s) * STEP_STRIDE * WORDS + 64 * right_part;
                FL_FOR(m, ROWS / 2) {
                    multiply_words<WORD, COUNT / 2, GROUP_STRIDE * WORDS>(
                        chain[2 * m], chain[2 * m + 1], left[m][first + s].parts[left_part], word, adds);
                }
            };
            begin_products();
            if constexpr (PARTS == 2) {
                FL_FOR(s, CHAIN) FL_FOR(p, 2) if (s < steps) step(s, p == EXCHANGED, p != EXCHANGED, s + p > 0);
            }
            FL_FOR(s, CHAIN) if (s < steps) step(s, 0, 0, PARTS == 2 || s > 0);
            commit_products();
            if (link == 0) meanwhile();
            await_products();
            FL_FOR(r, ROWS) FL_FOR(i, COUNT) {
                claim(chain[r][i]);
                sums[r][i] += chain[r][i];
            }
        }
    }
};

// Floats as two TF32 numbers.
struct SplitFloats : Words<Word::TF32, 2> {
    // The high part is the nearest finite TF32 number. For Inf it is 1 with Inf's sign, which leaves Inf in the low part.
    // A low part only meets high parts, which have their numbers' signs, so Inf and NaN come out as in the exact product.
    template <class S, int N, class F> static FL_INLINE void prepare(const Pack<S, RUN> (&cells)[N], F take) {
        constexpr float GREATEST = 0x1.ffcp127f;
        const auto split = [&](auto high_bits) {
            FL_FOR(n, N) {
                Run run;
                FL_FOR(i, RUN) {
                    const float cell = convert<float>(cells[n].at[i]);
                    run.parts[0][i] = high_bits(cell) & 0xffffe000;
                    run.parts[1][i] = bits_of(cell - float_from_bits(run.parts[0][i]));
                }
                take(n, run);
            }
        };
        float sizes[RUN] = {-0.0f, -0.0f};
        FL_FOR(n, N) FL_FOR(i, RUN) sizes[i] += fabs(convert<float>(cells[n].at[i]));
        if (sizes[0] + sizes[1] < GREATEST) return split([](float x) { return bits_of(x) + 0x1000; });
        split([](float x) {
            return (bits_of(x) + (fabs(x) < GREATEST ? 0x1000 : 0)) & (fabs(x) < infinity<float>() ? ~0u : 0xbf800000);
        });
    }
};

// Two operands that are stored in the same 16-bit type. Their products are exact in float.
template <Word WORD> struct Halves : Words<WORD, 1> {
    template <class S, int N, class F> static FL_INLINE void prepare(const Pack<S, 4> (&cells)[N], F take) {
        const auto pair = [](const S* two) { return two[0].bits | unsigned(two[1].bits) << 16; };
        FL_FOR(n, N) take(n, typename Words<WORD, 1>::Run{{{pair(cells[n].at), pair(cells[n].at + 2)}}});
    }
};

}  // namespace fl

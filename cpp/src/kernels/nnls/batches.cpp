// Small bounded problems, one in each lane of a vector, so that none waits for a branch.
//
// Coordinate descent guesses which variables are free. Each round then takes a Newton step in
// those, checks the result, and guesses again. A lane's answer does not depend on the others.
#include "kernels/nnls/gram_model.hpp"

namespace partialmin::kernels {
namespace {

using Mask = Bits<Doubles>;

template <class Size>
class LaneSolver {
public:
    LaneSolver(const LaneProblems& problems, Size size, Workspace& workspace)
        : problems_(problems),
          size_(size),
          l2_(problems.settings->l2),
          gram_(reinterpret_cast<const Doubles*>(problems.gram)),
          memory_(workspace.take<Doubles>(6 * size + size * (size + 1) / 2)) {}

    void solve() {
        constexpr int sweeps = 3;
        constexpr int most_rounds = 8;
        Mask pending = is_well_conditioned();
        Doubles rounds{};
        for (Index j = 0; j < size_; ++j) {
            inverse_diagonal(j) = 1 / diagonal(j);
            x(j) = clamp(Doubles{}, j);
        }
        for (int sweep = 0; sweep < sweeps; ++sweep) descend();
        for (int round = 1; round <= most_rounds && !all_true(~pending); ++round) {
            take_newton_step(pending);
            const Mask optimal = is_optimal();
            rounds = (pending & optimal) != 0 ? splat<double>(round) : rounds;
            pending &= ~optimal;
            for (Index j = 0; j < size_; ++j) {
                const Doubles guess = clamp(x(j) - slope(j) * inverse_diagonal(j), j);
                x(j) = pending != 0 ? guess : x(j);
            }
        }
        report(rounds);
    }

private:
    static Index packed(Index i, Index j) { return i * (i + 1) / 2 + j; }

    [[nodiscard]] Doubles entry(Index i, Index j) const {
        return gram_[packed(max(i, j), min(i, j))];
    }
    [[nodiscard]] Doubles diagonal(Index j) const { return entry(j, j) + l2(j); }
    [[nodiscard]] double l2(Index j) const { return l2_ != nullptr ? l2_[j] : 0; }
    [[nodiscard]] Doubles target(Index j) const { return gram_[packed(size_, j)]; }

    [[nodiscard]] Doubles& x(Index j) const { return memory_[j]; }
    [[nodiscard]] Doubles& slope(Index j) const { return memory_[size_ + j]; }
    [[nodiscard]] Doubles& inverse_diagonal(Index j) const { return memory_[2 * size_ + j]; }
    [[nodiscard]] Doubles& change(Index j) const { return memory_[3 * size_ + j]; }
    [[nodiscard]] Doubles& inverse_pivot(Index j) const { return memory_[4 * size_ + j]; }
    [[nodiscard]] Doubles& scaled(Index j) const { return memory_[5 * size_ + j]; }
    [[nodiscard]] Doubles& triangle(Index i, Index j) const {
        return memory_[6 * size_ + packed(i, j)];
    }

    [[nodiscard]] Doubles lower(Index j) const { return splat(problems_.settings->lower[j]); }
    [[nodiscard]] Doubles upper(Index j) const { return splat(problems_.settings->upper[j]); }
    [[nodiscard]] Doubles clamp(Doubles value, Index j) const {
        return min(max(value, lower(j)), upper(j));
    }

    /// H = L D L', with L D in triangle(). `invert(j, pivot)` gives 1 / D, or 0 to leave j out.
    template <class Invert>
    PARTIALMIN_INLINE void factorize(const Invert& invert) {
        const Index size = size_;
#pragma GCC unroll 8
        for (Index j = 0; j < size; ++j) {
            Doubles pivot = diagonal(j);
#pragma GCC unroll 8
            for (Index k = 0; k < j; ++k) {
                scaled(k) = -triangle(j, k) * inverse_pivot(k);
                pivot = mul_add(scaled(k), triangle(j, k), pivot);
            }
            inverse_pivot(j) = invert(j, pivot);
#pragma GCC unroll 8
            for (Index i = j + 1; i < size; ++i) {
                Doubles value = gram_[packed(i, j)];
#pragma GCC unroll 8
                for (Index k = 0; k < j; ++k) value = mul_add(scaled(k), triangle(i, k), value);
                triangle(i, j) = value;
            }
        }
    }

    /// Whether no combination of the columns lets rounding errors grow too much.
    Mask is_well_conditioned() {
        Mask good = is_safe_square(entry(size_, size_));
        factorize([&](Index j, Doubles pivot) {
            pivot -= diagonal(j) * (1 / trusted_growth);
            good &= is_safe_square(entry(j, j)) & (pivot > 0);
            return 1 / pivot;
        });
        return good;
    }

    /// Calls add(term) for each of the terms of slope j. The one that changed last comes last.
    template <class Add>
    PARTIALMIN_INLINE void for_each_term(Index j, const Add& add) const {
        const Index size = size_;
        add(diagonal(j), x(j));
#pragma GCC unroll 8
        for (Index i = j + 1; i < size; ++i) add(gram_[packed(i, j)], x(i));
#pragma GCC unroll 8
        for (Index i = 0; i < j; ++i) add(gram_[packed(j, i)], x(i));
    }

    [[nodiscard]] PARTIALMIN_INLINE Doubles find_slope(Index j) const {
        Doubles sum = -target(j);
        for_each_term(j, [&](Doubles h, Doubles value) { sum = mul_add(h, value, sum); });
        return sum;
    }

    void descend() {
        const Index size = size_;
#pragma GCC unroll 8
        for (Index j = 0; j < size; ++j) {
            x(j) = clamp(x(j) - find_slope(j) * inverse_diagonal(j), j);
        }
    }

    void take_newton_step(Mask pending) {
        const Index size = size_;
        factorize([&](Index j, Doubles pivot) {
            return (pending & (x(j) > lower(j)) & (x(j) < upper(j))) != 0 ? 1 / pivot : Doubles{};
        });
#pragma GCC unroll 8
        for (Index j = 0; j < size; ++j) {
            Doubles value = find_slope(j);
#pragma GCC unroll 8
            for (Index k = 0; k < j; ++k) value = mul_add(triangle(j, k), change(k), value);
            change(j) = -value * inverse_pivot(j);
        }
#pragma GCC unroll 8
        for (Index j = size - 1; j >= 0; --j) {
            Doubles sum{};
#pragma GCC unroll 8
            for (Index i = size - 1; i > j; --i) sum = mul_add(triangle(i, j), change(i), sum);
            change(j) -= sum * inverse_pivot(j);
            x(j) = clamp(x(j) + change(j), j);
        }
    }

    [[nodiscard]] PARTIALMIN_INLINE Doubles descent(Index j) const {
        return max(x(j) < upper(j) ? -slope(j) : Doubles{}, x(j) > lower(j) ? slope(j) : Doubles{});
    }

    /// By the standard of find_slopes.
    Mask is_optimal() {
        const Index size = size_;
        Mask optimal = Doubles{} == Doubles{};
#pragma GCC unroll 8
        for (Index j = 0; j < size; ++j) {
            Doubles sum = -target(j);
            Doubles magnitude = abs(sum);
            for_each_term(j, [&](Doubles h, Doubles value) {
                sum += h * value;
                magnitude += abs(h * value);
            });
            slope(j) = sum;
            optimal &= descent(j) <= 4 * epsilon * magnitude;
        }
        return optimal;
    }

    void report(Doubles rounds) const {
        Doubles residual = entry(size_, size_);
        Doubles terms = residual;
        Doubles magnitude = sqrt(residual);
        Doubles steepest{};
        for (Index j = 0; j < size_; ++j) {
            const Doubles norm = sqrt(diagonal(j));
            residual += x(j) * (slope(j) - target(j) - l2(j) * x(j));
            terms += diagonal(j) * x(j) * x(j);
            magnitude += norm * abs(x(j));
            steepest = max(steepest, descent(j) * norm * inverse_diagonal(j));
            store(problems_.x + j * step, x(j));
            store(problems_.dual + j * step, descent(j) > 0 ? Doubles{} : slope(j));
        }
        const Mask trusted = residual >= least_trusted_residual * terms;
        store(problems_.rnorm, trusted != 0 ? sqrt(abs(residual)) : splat(-1.0));
        store(problems_.kkt, steepest / magnitude);
        store(problems_.rounds, terms < 1e280 ? rounds : Doubles{});
    }

    const LaneProblems problems_;
    const Size size_;
    const double* l2_;
    const Doubles* const gram_;
    Doubles* const memory_;
};

void solve(const LaneProblems& problems, Workspace& workspace) {
    with_constant<8>(problems.size,
                     [&](auto size) { LaneSolver(problems, size, workspace).solve(); });
}

}  // namespace

constinit const Batches PARTIALMIN_ISA::batches = {step, solve};

}  // namespace partialmin::kernels

// What both passes of the ranker share: runs of lists that fit in the first-level cache, and the
// probabilities of a run's items.
//
// The ranker does not call the listwise loss on all the scores, since the rows would then be read
// from memory twice, for the scores and for the derivatives. That takes about twice as long.
#pragma once

#include "base/workspace.hpp"
#include "kernels/base/math.hpp"
#include "kernels/base/numbers.hpp"
#include "ranker/problem.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

void add_ranker_slope(const RankerProblem&, ListRange, RankerSlope&, Workspace&);

}  // namespace PARTIALMIN_ISA

namespace {

/// A function of its own, whose loops then have all the registers.
template <int N, class Visitor>
[[gnu::noinline]] void visit_strip(Visitor visit, Index first) {
    visit.template operator()<N>(first);
}

/// Calls visit.operator()<N>(first) for strips of N <= Most vectors that cover `count` of them.
template <int Most, class Visitor>
PARTIALMIN_INLINE void for_each_strip(Index count, const Visitor& visit) {
    for (Index first = 0; first < count;) {
        const Index left = count - first;
        const Index size = left == Most + 1 ? Most - 1 : min<Index>(left, Most);
        with_constant<Most>(size, [&]<class Size>(Size) {
            if constexpr (!std::is_integral_v<Size>) visit_strip<Size::value>(visit, first);
        });
        first += size;
    }
}

template <int Most>
PARTIALMIN_INLINE Index count_strips(Index vectors) {
    return (vectors + Most - 1) / Most;
}

/// Fetches the next run in small portions while this one is worked on. A burst would stall.
/// Its two halves are fetched side by side, since memory delivers more in two streams than in one.
struct Fetcher {
    const void* base = nullptr;
    Index half = 0;
    Index portion = 0;  ///< Of each half.
    Index ahead = 0;

    PARTIALMIN_INLINE void operator()() {
        for (Index at = ahead; at < ahead + portion; at += cache_line) {
            prefetch<2>(base, at);
            prefetch<2>(base, half + at);
        }
        ahead += portion;
    }
};

/// A run is as many whole lists as have `height` rows, or one longer list. Its rows count from 0.
class ListRun {
public:
    static constexpr Index most_lists = 64;

    ListRun(const RankerProblem& problem, ListRange range, Index height, Workspace& workspace)
        : problem_(problem), range_(range), height_(height), next_(range.first) {
        Index longest = height;
        for (Index list = range.first; list < range.last; ++list) {
            longest = max(longest, range.offsets[list + 1] - range.offsets[list]);
        }
        const auto per_row = [&] { return workspace.zeros<double>(padded(longest) + step); };
        logits = per_row();
        roots = per_row();
        spare_ = per_row();
        label_buffer_ = per_row();
    }

    /// Moves to the next run and reads its labels and weights. False if there is none.
    bool advance() {
        if (next_ == range_.last) return false;
        const Index* offsets = range_.offsets + next_;
        const Index most = min(most_lists, range_.last - next_);
        first_row = offsets[0];
        Index count = 0;
        do {
            starts[count + 1] = offsets[count + 1] - first_row;
            ++count;
        } while (count < most && offsets[count + 1] - first_row <= height_);
        lists = count;
        rows = starts[count];
        for (Index list = count; list < count + step; ++list) starts[list + 1] = rows;

        const bool may_overrun = first_row + rows + step <= problem_.x.rows;
        labels = fetch_padded(problem_.labels.skip(first_row), rows, may_overrun, label_buffer_);
        prefetch_values(labels, rows, min(rows, height_));
        for (Index at = 0; at < lists; at += step) store(weights + at, splat(1.0));
        if (problem_.list_weights) convert(problem_.list_weights.skip(next_), lists, weights);
        next_ += lists;
        return true;
    }

    /// Spreads about as many bytes as the next run has over so many calls of `fetch`. Rows are not
    /// fetched unless they lie side by side.
    void plan_fetches(Index calls) {
        const Matrix x = problem_.x;
        const bool is_dense = x.has_adjacent_columns() && x.row_stride <= 2 * x.columns;
        const Index half =
            is_dense && rows <= height_ ? rows * x.row_stride * item_size(x.dtype) / 2 : 0;
        fetch = {x.row(min(first_row + rows, x.rows - 1)).data, half, (half + calls - 1) / calls};
    }

    /// How often find_probabilities() calls `fetch`.
    [[nodiscard]] Index own_fetches() const { return lists + rows / step; }

    /// Calls visit(row, which lanes count) for each vector of the list's rows.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_vector_of(Index list, const Visitor& visit) const {
        const Index end = starts[list + 1];
        Doubles left = static_cast<double>(end - starts[list]) - lane_numbers();
        for (Index row = starts[list]; row < end; row += step) {
            visit(row, left > 0);
            left -= step;
        }
    }

    /// Reduces Count values for each list. fold(row, which lanes count, values) takes in a vector.
    template <int Count, class Fold, class Combine>
    PARTIALMIN_INLINE void reduce_lists(double start, const Fold& fold, Combine combine,
                                        Array<double*, Count> out) {
        Fetcher own = fetch;
        for (Index base = 0; base < lists; base += step) {
            Doubles folded[Count][step];
            for (Index list = base; list < base + step; ++list) {
                if (list < lists) own();
                Array<Doubles, Count> values;
                for (int at = 0; at < Count; ++at) values[at] = splat(start);
                for_each_vector_of(list, [&](Index row, auto mask) { fold(row, mask, values); });
                for (int at = 0; at < Count; ++at) folded[at][list - base] = values[at];
            }
            for (int at = 0; at < Count; ++at) {
                store(out[at] + base, reduce_each(folded[at], combine));
            }
        }
        fetch = own;
    }

    /// From the scores in `logits`, which are spent. An item's probability is its root squared
    /// times its list's inverse mass.
    void find_probabilities(RankerLoss& loss) {
        if (problem_.exposure) add_log_exposures(loss);
        if (!(find_roots() < safe_logit)) {
            subtract_peaks();
            find_roots();
        }
        double rewards[most_lists];
        const auto fold = [&](Index row, auto counts, Array<Doubles, 3>& sums) {
            const Doubles root = counts ? load(roots + row) : Doubles{};
            const Doubles label = counts ? load(labels + row) : Doubles{};
            sums[0] = mul_add(root, root, sums[0]);
            sums[1] += label;
            sums[2] = mul_add(label, load(logits + row), sums[2]);
        };
        reduce_lists<3>(0, fold, plus, {inverse_masses, totals, rewards});

        Doubles loglik{};
        Doubles weight{};
        for (Index at = 0; at < lists; at += step) {
            // A mass is 0 only if all the items are masked, or past the last list.
            const Doubles sum = load(inverse_masses + at);
            const Doubles mass = sum == 0 ? splat(1.0) : sum;
            loglik += load(weights + at) * (load(rewards + at) - load(totals + at) * log(mass));
            weight += load(weights + at) * load(totals + at);
            store(inverse_masses + at, 1 / mass);
        }
        loss.loglik += reduce(loglik, plus);
        loss.weight += reduce(weight, plus);
    }

    Fetcher fetch;
    Index first_row = 0;
    Index rows = 0;
    Index lists = 0;

    // For each row, with room for a vector more.
    const double* labels = nullptr;
    double* logits;
    double* roots;

    // For each list. Empty ones fill the last vector.
    Index starts[most_lists + step + 1] = {};
    double weights[most_lists] = {};
    double totals[most_lists] = {};
    double inverse_masses[most_lists] = {};

private:
    /// Within this, a list needs no shift: its least probability is still above the square of the
    /// rounding of its mean row.
    static constexpr double safe_logit = 30;

    void add_log_exposures(RankerLoss& loss) {
        const double* exposure =
            fetch_padded(problem_.exposure.skip(first_row), rows, false, spare_);
        for (Index row = 0; row < rows; row += step) {
            const Doubles logs = log(load(exposure + row));
            store(logits + row, load(logits + row) + logs);
            store(roots + row, max(logs, splat(-largest<double>)));
        }
        Doubles sum{};
        for (Index list = 0; list < lists; ++list) {
            for_each_vector_of(list, [&](Index row, auto counts) {
                sum +=
                    counts ? weights[list] * (load(labels + row) * load(roots + row)) : Doubles{};
            });
        }
        loss.exposure_term += reduce(sum, plus);
    }

    /// exp(logit / 2), for logits that are safe or negative. Returns the largest size of a logit.
    double find_roots() {
        store(logits + rows, Doubles{});
        Fetcher own = fetch;
        Doubles peak{};
        for (Index row = 0; row < rows; row += step) {
            own();
            peak = max(peak, abs(load(logits + row)));
            store(roots + row, exp<ExpDomain::not_positive>(0.5 * load(logits + row)));
        }
        fetch = own;
        return reduce(peak, larger);
    }

    void subtract_peaks() {
        constexpr double lowest = -largest<double>;
        double peaks[most_lists];
        const auto fold = [&](Index row, auto counts, Array<Doubles, 1>& peak) {
            peak[0] = counts ? max(peak[0], load(logits + row)) : peak[0];
        };
        reduce_lists<1>(lowest, fold, larger, {peaks});
        // A list's last vector runs on into the next list, which then overwrites that part.
        for (Index list = 0; list < lists; ++list) {
            for_each_vector_of(list, [&](Index row, auto) {
                store(spare_ + row, max(load(logits + row) - peaks[list], splat(lowest)));
            });
        }
        double* const shifted = spare_;
        spare_ = logits;
        logits = shifted;
    }

    const RankerProblem& problem_;
    ListRange range_;
    Index height_;
    Index next_;
    double* spare_;
    double* label_buffer_;
};

}  // namespace
}  // namespace partialmin::kernels

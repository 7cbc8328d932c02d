// The loss, gradient and Hessian of a linear ranker, with one read of each row from memory.
//
// Rows are taken relative to an origin, the first positive of their list, so large values cost no
// digits and a feature that is constant within a list vanishes exactly. With m the list's mean row
// under P, the Hessian is the Gram matrix of the rows sqrt(v Y P) (x - m).
//
// The centres of groups cannot serve here: P is known only once the scores are, in the same read.
#include "kernels/base/math.hpp"
#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/linalg/narrow_gram.hpp"
#include "kernels/ranker/table.hpp"

namespace partialmin::kernels {
namespace {

void add_square(Tile tile, Tile gram) {
    if (tile.columns > widest_narrow) return add_lower_gram(tile, gram);
    add_narrow_gram<false>(tile.matrix(), {}, gram);
}

/// A run is as many whole lists as fit in the tile, or one list that must be read in pieces.
template <class Width>
class RankerPass {
public:
    RankerPass(const RankerProblem& problem, const Index* offsets, Index longest, Width width,
               RankerSums& sums, Workspace& workspace)
        : problem_(problem),
          offsets_(offsets),
          width_(width),
          sums_(sums),
          height_(padded(min<Index>(max<Index>(2048 / max<Index>(width, 1), 96), 256))),
          tile_(workspace.zero_tile(height_, problem.x.columns)),
          origins_(workspace.tile(most_lists, problem.x.columns)),
          means_(workspace.tile(most_lists, problem.x.columns)),
          gradients_(workspace.tile(most_lists, problem.x.columns)),
          coef_(workspace.zeros<double>(tile_.stride)),
          scales_(workspace.zeros<double>(tile_.stride)),
          room_(padded(max(longest, height_)) + step),
          per_row_(workspace.take<double>(4 * room_)) {
        clear_padding(origins_);
        convert(problem.coef, problem.x.columns, coef_);
        if (problem.scales) convert(problem.scales, problem.x.columns, scales_);
    }

    void add(Index first, Index last) {
        while (first < last) {
            lists_ = 1;
            while (first + lists_ < last && lists_ < most_lists &&
                   offsets_[first + lists_ + 1] - offsets_[first] <= height_) {
                ++lists_;
            }
            starts_ = offsets_ + first;
            rows_ = starts_[lists_] - starts_[0];
            plan_fetches();
            read_lists(first);
            find_scores();
            find_probabilities();
            find_means();
            add_curvature();
            first += lists_;
        }
    }

private:
    static constexpr Index most_lists = 64;

    using Mask = Bits<Doubles>;

    [[nodiscard]] double* logits() const { return per_row_; }

    /// The logarithms of the exposures, and then the square roots of exp(logit - peak).
    [[nodiscard]] double* roots() const { return per_row_ + room_; }
    [[nodiscard]] Index start(Index list) const { return starts_[list] - starts_[0]; }

    /// tile_[row], with a stride that the compiler may know.
    [[nodiscard]] PARTIALMIN_INLINE double* tile_row(Index row) const {
        return tile_.data + row * padded(width_);
    }

    template <class Visitor>
    PARTIALMIN_INLINE void for_each_vector(const Visitor& visit) const {
        for (Index at = 0; at < width_; at += step) visit(at);
    }

    /// Calls visit.operator()<N>(column) for strips of N vectors, which share a row's overhead.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_strip(const Visitor& visit) const {
        Index at = 0;
        for (; at + 2 * step <= width_; at += 2 * step) visit.template operator()<2>(at);
        if (at < width_) visit.template operator()<1>(at);
    }

    /// Calls visit(piece, first row) on the run's rows less their origins.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_tile(bool is_loaded, const Visitor& visit) {
        for (Index first = 0; first < rows_; first += height_) {
            const Tile piece = tile_.slice(0, min(height_, rows_ - first));
            if (!is_loaded || rows_ > height_) load_rows(piece, first);
            visit(piece, first);
        }
    }

    /// Calls visit(list, begin, end) with the rows of the piece that each list has.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_list(Tile piece, const Visitor& visit) {
        for (Index list = 0; list < lists_; ++list) {
            fetch_ahead();
            visit(list, start(list), min(start(list + 1), piece.rows));
        }
    }

    /// Called once a list in each of six loops, so that the next run arrives while this one is
    /// worked on. A burst of as many prefetches would stall.
    PARTIALMIN_INLINE void fetch_ahead() {
        const Index end = ahead_ + lines_per_fetch_ * cache_line;
        for (Index at = ahead_; at < end; at += cache_line) prefetch<2>(problem_.x.data, at);
        ahead_ = end;
    }

    void plan_fetches() {
        const Matrix x = problem_.x;
        const Index row_bytes = x.row_stride * item_size(x.dtype);
        const bool is_dense = x.row_stride == x.columns && rows_ <= height_;
        ahead_ = starts_[lists_] * row_bytes;
        lines_per_fetch_ = is_dense ? 1 + rows_ * row_bytes / (6 * lists_ * cache_line + 1) : 0;
    }

    void rescale(Tile tile) const {
        for (Index row = 0; problem_.scales && row < tile.rows; ++row) {
            for_each_vector([&](Index at) {
                store(tile[row] + at, load(tile[row] + at) * load(scales_ + at));
            });
        }
    }

    void load_rows(Tile piece, Index first) {
        Matrix rows = problem_.x.block(starts_[0] + first, 0, piece.rows, piece.columns);
        if (rows.dtype != Dtype::float64 || !rows.has_adjacent_columns() || problem_.scales) {
            pack(rows, piece);
            rescale(piece);
            rows = piece.matrix();
        }
        if (first == 0 && rows_ > height_) {
            convert(problem_.x.row(starts_[0] + static_cast<Index>(origin_rows_[0])), tile_.columns,
                    origins_[0]);
            rescale(origins_.slice(0, 1));
        }
        const auto* data = static_cast<const double*>(rows.data);
        for_each_list(piece, [&](Index list, Index begin, Index end) {
            for_each_vector([&](Index at) {
                const auto read = [&, present = static_cast<int>(rows.columns - at)](Index row) {
                    return load_first(data + row * rows.row_stride + at, present);
                };
                if (rows_ <= height_)
                    store(origins_[list] + at, read(static_cast<Index>(origin_rows_[list])));
                const Doubles origin = load(origins_[list] + at);
                for (Index row = begin; row < end; ++row)
                    store(tile_row(row) + at, read(row) - origin);
            });
        });
    }

    /// Reduces two values for each list. fold(list, row, which lanes count, first, second) is
    /// called for each vector of its rows.
    template <class Fold, class First, class Second>
    PARTIALMIN_INLINE void reduce_lists(double first_start, const Fold& fold, First combine_firsts,
                                        double* first_out, Second combine_seconds,
                                        double* second_out) {
        for (Index base = 0; base < lists_; base += step) {
            Doubles firsts[step];
            Doubles seconds[step];
            for (Index list = base; list < base + step; ++list) {
                Doubles first = splat(first_start);
                Doubles second{};
                const Index end = list < lists_ ? start(list + 1) : 0;
                if (list < lists_) fetch_ahead();
                const Index begin = start(min(list, lists_));
                Doubles left = static_cast<double>(end - begin) - lane_numbers();
                for (Index row = begin; row < end; row += step) {
                    fold(list, row, left > 0, first, second);
                    left -= step;
                }
                firsts[list - base] = first;
                seconds[list - base] = second;
            }
            store(first_out + base, reduce_each(firsts, combine_firsts));
            store(second_out + base, reduce_each(seconds, combine_seconds));
        }
    }

    void read_lists(Index first) {
        const bool may_overrun = starts_[lists_] + step <= problem_.x.rows;
        labels_ = fetch_padded(problem_.labels.skip(starts_[0]), rows_, may_overrun,
                               per_row_ + 2 * room_);
        prefetch_values(labels_, rows_, min(rows_, height_));
        for (Index at = 0; at < lists_; at += step) store(weights_ + at, splat(1.0));
        if (problem_.list_weights) convert(problem_.list_weights.skip(first), lists_, weights_);
        // Any row will do for a list without a positive.
        const auto fold = [&](Index, Index row, Mask counts, Doubles& origin, Doubles& total) {
            const Doubles labels = counts ? load(labels_ + row) : Doubles{};
            origin = labels > 0 ? min(origin, lane_numbers() + static_cast<double>(row)) : origin;
            total += labels;
        };
        const auto smaller = [](Doubles a, Doubles b) { return min(a, b); };
        reduce_lists(static_cast<double>(rows_ - 1), fold, smaller, origin_rows_, plus, totals_);
    }

    void find_scores() {
        for_each_tile(false, [&](Tile piece, Index first) {
            for (Index row = 0; row < piece.rows; row += step) {
                Doubles products[step] = {};
                for_each_vector([&](Index at) {
#pragma GCC unroll 8
                    for (int lane = 0; lane < step; ++lane) {
                        const Doubles entries = load(tile_row(row + lane) + at);
                        products[lane] = mul_add(entries, load(coef_ + at), products[lane]);
                    }
                });
                store(logits() + first + row, reduce_each(products, plus));
            }
        });
        if (!problem_.exposure) return;
        const double* exposure =
            fetch_padded(problem_.exposure.skip(starts_[0]), rows_, false, per_row_ + 3 * room_);
        for (Index row = 0; row < rows_; row += step) {
            const Doubles logs = log(load(exposure + row));
            store(logits() + row, load(logits() + row) + logs);
            store(roots() + row, max(logs, splat(-largest<double>)));
        }
    }

    void find_probabilities() {
        constexpr double lowest = -largest<double>;
        double peaks[most_lists];
        double exposure_terms[most_lists];
        const auto find_peak = [&](Index, Index row, Mask counts, Doubles& peak, Doubles& term) {
            peak = counts ? max(peak, load(logits() + row)) : peak;
            if (problem_.exposure)
                term += counts ? load(labels_ + row) * load(roots() + row) : Doubles{};
        };
        reduce_lists(lowest, find_peak, larger, peaks, plus, exposure_terms);

        // A list's last vector runs on into the next list, which then overwrites that part.
        double rewards[most_lists];
        const auto find_mass = [&](Index list, Index row, Mask counts, Doubles& mass,
                                   Doubles& reward) {
            const Doubles gaps = counts ? load(logits() + row) - peaks[list] : Doubles{};
            const Doubles root = exp<ExpDomain::not_positive>(0.5 * gaps);
            store(roots() + row, root);
            mass += counts ? root * root : Doubles{};
            reward = mul_add(load(labels_ + row), max(gaps, splat(lowest)), reward);
        };
        reduce_lists(0, find_mass, plus, inverse_masses_, plus, rewards);

        Doubles loglik{};
        Doubles exposure_term{};
        Doubles weight{};
        for (Index at = 0; at < lists_; at += step) {
            // A mass is 0 only if all the items are masked, or past the last list.
            const Doubles mass = max(load(inverse_masses_ + at), splat(1.0));
            const Doubles own = load(weights_ + at);
            const Doubles total = load(totals_ + at);
            loglik += own * (load(rewards + at) - total * log(mass));
            exposure_term += own * load(exposure_terms + at);
            weight += own * total;
            store(inverse_masses_ + at, 1 / mass);
            store(list_roots_ + at, sqrt(own * total / mass));
        }
        sums_.loglik += reduce(loglik, plus);
        sums_.exposure_term += reduce(exposure_term, plus);
        sums_.weight += reduce(weight, plus);
    }

    /// Also leaves each list's sum of y x in `gradients_`, and adds up the gaps' squares.
    void find_means() {
        for_each_tile(true, [&](Tile piece, Index first) {
            for_each_list(piece, [&](Index list, Index begin, Index end) {
                for_each_strip([&]<int N>(Index at) {
                    Array<Doubles, N> mean{};
                    Array<Doubles, N> reward{};
                    Array<Doubles, N> square{};
                    for (Index row = begin; row < end; ++row) {
                        const Doubles root = splat(roots()[first + row]);
                        const Doubles term = root * root;
                        for (int v = 0; v < N; ++v) {
                            const Doubles x = load(tile_row(row) + at + v * step);
                            mean[v] = mul_add(term, x, mean[v]);
                            reward[v] = mul_add(splat(labels_[first + row]), x, reward[v]);
                            square[v] = mul_add(x, x, square[v]);
                        }
                    }
                    for (int v = 0; v < N; ++v) {
                        const auto add = [&](double* sum, Doubles value) {
                            store(sum, first > 0 ? load(sum) + value : value);
                        };
                        add(means_[list] + at + v * step, mean[v] * inverse_masses_[list]);
                        add(gradients_[list] + at + v * step, reward[v]);
                        double* squares = sums_.gap_squares + at + v * step;
                        store(squares, load(squares) + square[v]);
                    }
                });
            });
        });
    }

    void add_curvature() {
        if (rows_ == 0) return;
        for_each_tile(true, [&](Tile piece, Index first) {
            for_each_list(piece, [&](Index list, Index begin, Index end) {
                const Doubles list_root = splat(list_roots_[list]);
                for_each_strip([&]<int N>(Index at) {
                    Array<Doubles, N> mean;
                    for (int v = 0; v < N; ++v) mean[v] = load(means_[list] + at + v * step);
                    for (Index row = begin; row < end; ++row) {
                        const Doubles root = list_root * splat(roots()[first + row]);
                        for (int v = 0; v < N; ++v) {
                            double* x = tile_row(row) + at + v * step;
                            store(x, (load(x) - mean[v]) * root);
                        }
                    }
                });
            });
            add_square(piece, sums_.hessian);
        });
        // The gradient of v separate lists enters the products v times, not v^2 times.
        double root_counts[most_lists];
        const double* factors = problem_.weights_are_counts ? root_counts : weights_;
        for (Index at = 0; problem_.weights_are_counts && at < lists_; at += step)
            store(root_counts + at, sqrt(load(weights_ + at)));
        for_each_vector([&](Index at) {
            Doubles sum{};
            Doubles raw_squares{};
            for (Index list = 0; list < lists_; ++list) {
                const Doubles expected = totals_[list] * load(means_[list] + at);
                const Doubles gradient = expected - load(gradients_[list] + at);
                const Doubles origin = load(origins_[list] + at);
                store(gradients_[list] + at, factors[list] * gradient);
                sum += weights_[list] * gradient;
                raw_squares = mul_add(weights_[list] * totals_[list] * origin, origin, raw_squares);
            }
            store(sums_.gradient + at, load(sums_.gradient + at) + sum);
            store(sums_.raw_squares + at, load(sums_.raw_squares + at) + raw_squares);
        });
        add_square(gradients_.slice(0, lists_), sums_.gradient_products);
    }

    const RankerProblem& problem_;
    const Index* offsets_;
    Width width_;
    RankerSums& sums_;
    Index height_;
    Tile tile_;
    Tile origins_;
    Tile means_;
    Tile gradients_;
    double* coef_;
    double* scales_;
    Index room_;
    double* per_row_;

    // The current run.
    const Index* starts_ = nullptr;
    Index lists_ = 0;
    Index rows_ = 0;
    Index ahead_ = 0;
    Index lines_per_fetch_ = 0;
    const double* labels_ = nullptr;
    double weights_[most_lists] = {};
    double totals_[most_lists] = {};
    double origin_rows_[most_lists] = {};
    double inverse_masses_[most_lists] = {};
    double list_roots_[most_lists] = {};  ///< Of v Y / mass.
};

void add(const RankerProblem& problem, const Index* offsets, Index first, Index last,
         RankerSums& sums, Workspace& workspace) {
    Index longest = 0;
    for (Index list = first; list < last; ++list) {
        longest = max(longest, offsets[list + 1] - offsets[list]);
    }
    const auto run = [&](auto width) {
        RankerPass(problem, offsets, longest, width, sums, workspace).add(first, last);
    };
    const Index width = vector_start(problem.x.columns + step - 1);
    if (width == 8) return run(std::integral_constant<Index, 8>{});
    if (width == 16) return run(std::integral_constant<Index, 16>{});
    run(width);
}

}  // namespace

constinit const Ranker PARTIALMIN_ISA::ranker = {add};

}  // namespace partialmin::kernels

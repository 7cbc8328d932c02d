// The loss, gradient and Hessian of a linear ranker, with one read of each row from memory.
//
// Rows are taken relative to an anchor, the first positive of their list, so levels cost no digits
// and a feature that is constant within a list vanishes exactly. With m the list's mean row under
// P, the Hessian is the Gram matrix of the rows sqrt(v Y P) (x - m).
#include "math.hpp"
#include "numbers.hpp"
#include "packing.hpp"
#include "table.hpp"

namespace partialmin::kernels {
namespace {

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
          tile_(workspace.tile(height_, problem.x.columns)),
          anchors_(workspace.tile(most_lists, problem.x.columns)),
          means_(workspace.tile(most_lists, problem.x.columns)),
          gradients_(workspace.tile(most_lists, problem.x.columns)),
          coef_(workspace.zeros<double>(tile_.stride)),
          scales_(workspace.zeros<double>(tile_.stride)),
          room_(padded(max(longest, height_)) + step),
          per_row_(workspace.take<double>(4 * room_)) {
        clear_padding(tile_);
        clear_padding(anchors_);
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

    /// The scores, and then the probabilities.
    [[nodiscard]] double* values() const { return per_row_; }

    /// The logarithms of the exposures, and then the roots of v Y P.
    [[nodiscard]] double* extras() const { return per_row_ + room_; }
    [[nodiscard]] Index start(Index list) const { return starts_[list] - starts_[0]; }

    template <class Visitor>
    PARTIALMIN_INLINE void for_each_vector(const Visitor& visit) const {
        for (Index at = 0; at < width_; at += step) visit(at);
    }

    /// Calls visit(piece, first row) on the run's rows less their anchors.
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
    PARTIALMIN_INLINE void for_each_list(Tile piece, const Visitor& visit) const {
        for (Index list = 0; list < lists_; ++list) {
            visit(list, start(list), min(start(list + 1), piece.rows));
        }
    }

    void rescale(Tile tile) const {
        for (Index row = 0; problem_.scales && row < tile.rows; ++row) {
            for_each_vector([&](Index at) {
                store(tile[row] + at, load(tile[row] + at) * load(scales_ + at));
            });
        }
    }

    void load_rows(Tile piece, Index first) {
        pack(problem_.x.block(starts_[0] + first, 0, piece.rows, piece.columns), piece);
        rescale(piece);
        if (first == 0) find_anchors();
        for_each_list(piece, [&](Index list, Index begin, Index end) {
            for_each_vector([&](Index at) {
                const Doubles anchor = load(anchors_[list] + at);
                for (Index row = begin; row < end; ++row) {
                    store(piece[row] + at, load(piece[row] + at) - anchor);
                }
            });
        });
    }

    void find_anchors() {
        if (rows_ > height_) {
            convert(problem_.x.row(starts_[0] + anchor_rows_[0]), tile_.columns, anchors_[0]);
            rescale(anchors_.slice(0, 1));
            return;
        }
        for (Index list = 0; list < lists_; ++list) {
            const double* row = tile_[anchor_rows_[list]];
            for_each_vector([&](Index at) { store(anchors_[list] + at, load(row + at)); });
        }
    }

    void read_lists(Index first) {
        labels_ = fetch(problem_.labels.skip(starts_[0]), rows_, per_row_ + 2 * room_);
        if (problem_.list_weights) convert(problem_.list_weights.skip(first), lists_, weights_);
        for (Index list = 0; list < lists_; ++list) {
            double total = 0;
            Index anchor = min(start(list), rows_ - 1);
            for (Index row = start(list + 1) - 1; row >= start(list); --row) {
                total += labels_[row];
                const Index is_positive = labels_[row] > 0 ? 1 : 0;  // Too random for a branch.
                anchor += (row - anchor) & -is_positive;
            }
            totals_[list] = total;
            anchor_rows_[list] = anchor;
            if (!problem_.list_weights) weights_[list] = 1;
        }
    }

    void find_scores() {
        for_each_tile(false, [&](Tile piece, Index first) {
            for (Index row = 0; row < piece.rows; row += step) {
                Doubles products[step] = {};
                for_each_vector([&](Index at) {
#pragma GCC unroll 8
                    for (int lane = 0; lane < step; ++lane) {
                        const double* entries = piece[min(row + lane, piece.rows - 1)];
                        products[lane] =
                            mul_add(load(entries + at), load(coef_ + at), products[lane]);
                    }
                });
                store(values() + first + row, reduce_each(products, plus));
            }
        });
        if (!problem_.exposure) return;
        const double* exposure =
            fetch_padded(problem_.exposure.skip(starts_[0]), rows_, false, per_row_ + 3 * room_);
        for (Index row = 0; row < rows_; row += step) {
            const Doubles logs = log(load(exposure + row));
            store(values() + row, load(values() + row) + logs);
            store(extras() + row, max(logs, splat(-largest<double>)));
        }
        for (Index list = 0; list < lists_; ++list) {
            double sum = 0;
            for (Index row = start(list); row < start(list + 1); ++row) {
                sum += labels_[row] * extras()[row];
            }
            sums_.exposure_term += weights_[list] * sum;
        }
    }

    void find_probabilities() {
        double* __restrict terms = values();
        double loglik = 0;
        for (Index list = 0; list < lists_; ++list) {
            double peak = -largest<double>;
            for (Index row = start(list); row < start(list + 1); ++row)
                peak = max(peak, terms[row]);
            double reward = 0;
            for (Index row = start(list); row < start(list + 1); ++row) {
                terms[row] -= peak;
                reward += labels_[row] * max(terms[row], -largest<double>);
            }
            loglik += weights_[list] * reward;
        }
        store(terms + rows_, Doubles{});
        for (Index row = 0; row < rows_; row += step) {
            store(terms + row, exp<ExpDomain::not_positive>(load(terms + row)));
        }
        double masses[most_lists + step] = {};
        store(extras() + rows_, Doubles{});
        for (Index list = 0; list < lists_; ++list) {
            double mass = 0;
            for (Index row = start(list); row < start(list + 1); ++row) mass += terms[row];
            masses[list] = max(mass, 1.0);  // It is 0 only if all the items are masked.
            const double inverse = 1 / masses[list];
            const double weight = weights_[list] * totals_[list];
            for (Index row = start(list); row < start(list + 1); ++row) {
                extras()[row] = weight * (terms[row] *= inverse);
            }
        }
        for (Index at = 0; at < lists_; at += step) store(masses + at, log(load(masses + at)));
        for (Index list = 0; list < lists_; ++list) {
            loglik -= weights_[list] * totals_[list] * masses[list];
            sums_.weight += weights_[list] * totals_[list];
        }
        sums_.loglik += loglik;
        for (Index at = 0; at < rows_; at += step) store(extras() + at, sqrt(load(extras() + at)));
    }

    /// Also leaves each list's sum of y x in `gradients_`.
    void find_means() {
        for_each_tile(true, [&](Tile piece, Index first) {
            for_each_list(piece, [&](Index list, Index begin, Index end) {
                for_each_vector([&](Index at) {
                    Doubles mean{};
                    Doubles reward{};
                    for (Index row = begin; row < end; ++row) {
                        const Doubles x = load(piece[row] + at);
                        mean = mul_add(splat(values()[first + row]), x, mean);
                        reward = mul_add(splat(labels_[first + row]), x, reward);
                    }
                    if (first > 0) {
                        mean += load(means_[list] + at);
                        reward += load(gradients_[list] + at);
                    }
                    store(means_[list] + at, mean);
                    store(gradients_[list] + at, reward);
                });
            });
        });
    }

    void add_curvature() {
        if (rows_ == 0) return;
        for_each_tile(true, [&](Tile piece, Index first) {
            for_each_list(piece, [&](Index list, Index begin, Index end) {
                for_each_vector([&](Index at) {
                    const Doubles mean = load(means_[list] + at);
                    for (Index row = begin; row < end; ++row) {
                        store(piece[row] + at,
                              (load(piece[row] + at) - mean) * extras()[first + row]);
                    }
                });
            });
            add_lower_gram(piece, sums_.hessian);
        });
        for_each_vector([&](Index at) {
            Doubles sum{};
            Doubles levels{};
            for (Index list = 0; list < lists_; ++list) {
                const Doubles expected = totals_[list] * load(means_[list] + at);
                const Doubles gradient = weights_[list] * (expected - load(gradients_[list] + at));
                const Doubles anchor = load(anchors_[list] + at);
                store(gradients_[list] + at, gradient);
                sum += gradient;
                levels = mul_add(weights_[list] * totals_[list] * anchor, anchor, levels);
            }
            store(sums_.gradient + at, load(sums_.gradient + at) + sum);
            store(sums_.levels + at, load(sums_.levels + at) + levels);
        });
        add_lower_gram(gradients_.slice(0, lists_), sums_.spread);
    }

    const RankerProblem& problem_;
    const Index* offsets_;
    Width width_;
    RankerSums& sums_;
    Index height_;
    Tile tile_;
    Tile anchors_;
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
    const double* labels_ = nullptr;
    double weights_[most_lists] = {};
    double totals_[most_lists] = {};
    Index anchor_rows_[most_lists] = {};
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

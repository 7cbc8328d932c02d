// The loss, gradient and Hessian of a linear ranker, with one read of each row from memory.
//
// Rows are taken relative to an origin, the first positive of their list, so large values cost no
// digits and a feature that is constant within a list vanishes exactly. With m the list's mean row
// under P, the Hessian is the Gram matrix of the rows sqrt(v Y P) (x - m). Those of a list depend
// on each other, and a Householder reflection removes the origin's: it leaves the others with
// m / (1 + sqrt(P of the origin)) in place of m.
//
// The centres of groups cannot serve here: P is known only once the scores are, in the same read.
#include "kernels/base/packing.hpp"
#include "kernels/linalg/narrow_gram.hpp"
#include "kernels/ranker/by_rows.hpp"
#include "kernels/ranker/list_runs.hpp"
#include "kernels/ranker/table.hpp"

namespace partialmin::kernels {
namespace {

/// A sum of outer products of rows that fit in two vectors. It stays in registers within a tile.
class NarrowSquares {
public:
    /// produce(add) calls add(vectors) for each row, of which each has N.
    template <int N, class Producer>
    PARTIALMIN_INLINE void add_rows(const Producer& produce) {
        auto own = sums<N>();
        produce([&](const Array<Doubles, N>& row) __attribute__((always_inline)) {
            own.add(row[0], row[N - 1], 0, [](auto value) { return value; });
        });
        sums<N>() = own;
    }

    void add_to(Tile gram) const {
        alignas(cache_line) double entries[widest_narrow * padded(widest_narrow)] = {};
        const Tile square{entries, widest_narrow, widest_narrow, padded(widest_narrow)};
        gram.columns <= step ? one_.add_to(square) : two_.add_to(square);
        for (Index row = 0; row < gram.rows; ++row) {
            for (Index at = 0; at <= row; ++at) gram[row][at] += square[row][at];
        }
    }

private:
    template <int N>
    PARTIALMIN_INLINE auto& sums() {
        if constexpr (N == 1) {
            return one_;
        } else {
            return two_;
        }
    }

    NarrowGram<step, false> one_;
    NarrowGram<2 * step, false> two_;
};

class CurvaturePass {
public:
    CurvaturePass(const RankerProblem& problem, ListRange range, RankerSums& sums,
                  Workspace& workspace)
        : problem_(problem),
          sums_(sums),
          vectors_((problem.x.columns + step - 1) / step),
          height_(padded(min<Index>(max<Index>(2048 / (vectors_ * step), 64), 256))),
          run_(problem, range, height_, workspace),
          tile_(workspace.zero_tile(height_, problem.x.columns)),
          origins_(workspace.tile(most_lists, problem.x.columns)),
          means_(workspace.tile(most_lists, problem.x.columns)),
          gradients_(workspace.tile(2 * most_lists, problem.x.columns)),
          coef_(workspace.zeros<double>(tile_.stride)),
          scales_(workspace.zeros<double>(tile_.stride)) {
        clear_padding(origins_);
        convert(problem.coef, problem.x.columns, coef_);
        if (problem.scales) convert(problem.scales, problem.x.columns, scales_);
    }

    void add() {
        const ByRows<double> rows{tile_.data, tile_.stride, vectors_ * step};
        // The lists are walked to load the rows, to find their means and to centre them.
        const Index list_walks = 3 * count_strips<widest_strip>(vectors_);
        while (run_.advance()) {
            if (run_.rows == 0) continue;
            run_.plan_fetches(run_.own_fetches() + rows.fetches(run_.rows) +
                              list_walks * run_.lists);
            find_origins();
            for_each_tile(false, [&](Tile piece, Index first) {
                rows.multiply(piece.rows, coef_, run_.logits + first, run_.fetch);
            });
            run_.find_probabilities(sums_.loss);
            for_each_tile(true, [&](Tile piece, Index first) { add_to_means(piece, first); });
            find_factors();
            for_each_tile(true, [&](Tile piece, Index first) { add_curvature(piece, first); });
            add_gradients();
        }
        add_gradient_products();
        if (vectors_ <= 2) narrow_hessian_.add_to(sums_.hessian);
    }

private:
    static constexpr Index most_lists = ListRun::most_lists;
    static constexpr int widest_strip = step == 8 ? 5 : 4;  ///< What the registers hold.

    /// Calls visit(piece, first row) on the run's rows less their origins.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_tile(bool is_loaded, const Visitor& visit) {
        for (Index first = 0; first < run_.rows; first += height_) {
            const Tile piece = tile_.slice(0, min(height_, run_.rows - first));
            if (!is_loaded || run_.rows > height_) load_rows(piece, first);
            visit(piece, first);
        }
    }

    /// Calls visit(list, begin, end) with the rows of the piece that each list has.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_list(Tile piece, const Visitor& visit) {
        Fetcher fetch = run_.fetch;
        for (Index list = 0; list < run_.lists; ++list) {
            fetch();
            visit(list, run_.starts[list], min(run_.starts[list + 1], piece.rows));
        }
        run_.fetch = fetch;
    }

    void find_origins() {
        const double* labels = run_.labels;
        const auto fold = [&](Index row, auto counts, Array<Doubles, 1>& first) {
            const Doubles rows = lane_numbers() + static_cast<double>(row);
            first[0] =
                (counts ? load(labels + row) : Doubles{}) > 0 ? min(first[0], rows) : first[0];
        };
        const auto smaller = [](Doubles a, Doubles b) { return min(a, b); };
        double firsts[most_lists];
        run_.reduce_lists<1>(static_cast<double>(run_.rows), fold, smaller, {firsts});
        // A list without a positive takes its last row, and an empty one any row.
        for (Index list = 0; list < run_.lists; ++list) {
            const Index last = max<Index>(run_.starts[list + 1] - 1, 0);
            origin_rows_[list] = min(static_cast<Index>(firsts[list]), last);
        }
    }

    void rescale(Tile tile) const {
        for (Index row = 0; problem_.scales && row < tile.rows; ++row) {
            for (Index at = 0; at < tile.columns; at += step) {
                store(tile[row] + at, load(tile[row] + at) * load(scales_ + at));
            }
        }
    }

    void load_rows(Tile piece, Index first) {
        const Matrix x = problem_.x;
        Matrix rows = x.block(run_.first_row + first, 0, piece.rows, piece.columns);
        if (rows.dtype != Dtype::float64 || !rows.has_adjacent_columns() || problem_.scales) {
            pack(rows, piece);
            rescale(piece);
            rows = piece.matrix();
        }
        const bool is_whole = run_.rows <= height_;
        if (first == 0 && !is_whole) {
            convert(x.row(run_.first_row + origin_rows_[0]), x.columns, origins_[0]);
            rescale(origins_.slice(0, 1));
        }
        for_each_strip<widest_strip>(vectors_, [&, piece, rows]<int N>(Index vector) {
            const Index at = vector * step;
            const auto present = static_cast<int>(rows.columns - at - Index{N - 1} * step);
            const double* const source = static_cast<const double*>(rows.data) + at;
            const Index stride = rows.row_stride;
            const Index tile_stride = piece.stride;
            const auto read = [present](const double* row, int v) {
                return v == N - 1 ? load_first(row + v * step, present) : load(row + v * step);
            };
            for_each_list(piece, [&](Index list, Index begin, Index end) {
                Array<Doubles, N> origin;
                for (int v = 0; v < N; ++v) {
                    double* kept = origins_[list] + at + v * step;
                    origin[v] =
                        is_whole ? read(source + origin_rows_[list] * stride, v) : load(kept);
                    store(kept, origin[v]);
                }
                const double* from = source + begin * stride;
                double* to = piece[begin] + at;
                for (Index row = begin; row < end; ++row, from += stride, to += tile_stride) {
                    for (int v = 0; v < N; ++v) store(to + v * step, read(from, v) - origin[v]);
                }
            });
        });
    }

    /// Also leaves each list's sum of y x in `gradients_`, and adds up the gaps' squares.
    void add_to_means(Tile piece, Index first) {
        const double* roots = run_.roots + first;
        const double* labels = run_.labels + first;
        for_each_strip<widest_strip>(vectors_, [&, piece]<int N>(Index vector) {
            const Index at = vector * step;
            Array<Doubles, N> squares{};
            for_each_list(piece, [&](Index list, Index begin, Index end) {
                Array<Doubles, N> mean{};
                Array<Doubles, N> reward{};
                for (Index row = begin; row < end; ++row) {
                    const Doubles term = splat(roots[row]) * splat(roots[row]);
                    for (int v = 0; v < N; ++v) {
                        const Doubles x = load(piece[row] + at + v * step);
                        mean[v] = mul_add(term, x, mean[v]);
                        reward[v] = mul_add(splat(labels[row]), x, reward[v]);
                        squares[v] = mul_add(x, x, squares[v]);
                    }
                }
                for (int v = 0; v < N; ++v) {
                    const auto add = [&](double* sum, Doubles value) {
                        store(sum, first > 0 ? load(sum) + value : value);
                    };
                    add(means_[list] + at + v * step, mean[v] * run_.inverse_masses[list]);
                    add(gradients_[waiting_ + list] + at + v * step, reward[v]);
                }
            });
            for (int v = 0; v < N; ++v) {
                double* sum = sums_.gap_squares + at + v * step;
                store(sum, load(sum) + squares[v]);
            }
        });
    }

    /// An unlikely origin keeps its row, since the reflection would cancel its list's digits.
    void find_factors() {
        constexpr double least_root = 0x1p-10;
        for (Index list = 0; list < run_.lists; ++list) {
            mean_shares_[list] = run_.roots[origin_rows_[list]];
        }
        for (Index at = 0; at < run_.lists; at += step) {
            const Doubles root = sqrt(load(run_.inverse_masses + at));
            const Doubles of_origin = load(mean_shares_ + at) * root;
            store(mean_shares_ + at, 1 / (1 + (of_origin > least_root ? of_origin : Doubles{})));
            store(list_roots_ + at, root * sqrt(load(run_.weights + at) * load(run_.totals + at)));
        }
    }

    /// Calls take(N vectors from column `at`) for each row of a root of the piece's Hessian.
    template <int N, class Taker>
    PARTIALMIN_INLINE void centre_rows(Tile piece, Index first, Index at, const Taker& take) {
        const double* const roots = run_.roots + first;
        const double* const columns = piece.data + at;
        const Index stride = piece.stride;
        for_each_list(
            piece, [&](Index list, Index begin, Index end) __attribute__((always_inline)) {
                const double list_root = list_roots_[list];
                Array<Doubles, N> centre;
                for (int v = 0; v < N; ++v) {
                    centre[v] = load(means_[list] + at + v * step) * mean_shares_[list];
                }
                // The origin is stepped over without a branch, since it may be anywhere.
                const Index origin = origin_rows_[list] - first;
                const bool is_removed = mean_shares_[list] < 1 && begin <= origin && origin < end;
                const Index gap = is_removed ? origin : end;
                for (Index kept = begin; kept < end - (is_removed ? 1 : 0); ++kept) {
                    const Index row = kept + (kept >= gap ? 1 : 0);
                    const Doubles root = splat(list_root * roots[row]);
                    const double* const values = columns + row * stride;
                    Array<Doubles, N> x;
                    for (int v = 0; v < N; ++v) x[v] = (load(values + v * step) - centre[v]) * root;
                    take(x);
                }
            });
    }

    template <int N>
    [[gnu::noinline]] void add_narrow_curvature(Tile piece, Index first) {
        narrow_hessian_.add_rows<N>([&](const auto& add) __attribute__((always_inline)) {
            centre_rows<N>(piece, first, 0, add);
        });
    }

    /// Spends the piece.
    void add_curvature(Tile piece, Index first) {
        if (vectors_ == 1) return add_narrow_curvature<1>(piece, first);
        if (vectors_ == 2) return add_narrow_curvature<2>(piece, first);
        Index rows = 0;
        for_each_strip<widest_strip>(vectors_, [&, piece, first]<int N>(Index vector) {
            Index kept = 0;
            double* to = piece.data + vector * step;
            centre_rows<N>(piece, first, vector * step, [&](const Array<Doubles, N>& x) {
                for (int v = 0; v < N; ++v) store(to + v * step, x[v]);
                to += piece.stride;
                ++kept;
            });
            rows = kept;
        });
        add_lower_gram(piece.slice(0, rows), sums_.hessian);
    }

    void add_gradients() {
        // The gradient of v separate lists enters the products v times, not v^2 times.
        double root_counts[most_lists];
        const double* weights = run_.weights;
        const double* factors = problem_.weights_are_counts ? root_counts : weights;
        for (Index at = 0; problem_.weights_are_counts && at < run_.lists; at += step) {
            store(root_counts + at, sqrt(load(weights + at)));
        }
        for (Index at = 0; at < tile_.columns; at += step) {
            Doubles sum{};
            Doubles raw_squares{};
            for (Index list = 0; list < run_.lists; ++list) {
                double* own = gradients_[waiting_ + list] + at;
                const double total = run_.totals[list];
                const Doubles gradient = total * load(means_[list] + at) - load(own);
                const Doubles origin = load(origins_[list] + at);
                store(own, factors[list] * gradient);
                sum += weights[list] * gradient;
                raw_squares = mul_add(weights[list] * total * origin, origin, raw_squares);
            }
            store(sums_.gradient + at, load(sums_.gradient + at) + sum);
            store(sums_.raw_squares + at, load(sums_.raw_squares + at) + raw_squares);
        }
        waiting_ += run_.lists;
        if (waiting_ >= most_lists) add_gradient_products();
    }

    void add_gradient_products() {
        add_lower_gram(gradients_.slice(0, waiting_), sums_.gradient_products);
        waiting_ = 0;
    }

    const RankerProblem& problem_;
    RankerSums& sums_;
    Index vectors_;
    Index height_;
    ListRun run_;
    Tile tile_;
    Tile origins_;
    Tile means_;
    Tile gradients_;
    Index waiting_ = 0;  ///< Gradients of earlier runs, since a product of few rows is slow.
    double* coef_;
    double* scales_;
    NarrowSquares narrow_hessian_;

    Index origin_rows_[most_lists] = {};
    double mean_shares_[most_lists] = {};
    double list_roots_[most_lists] = {};  ///< Of v Y / mass.
};

void add_sums(const RankerProblem& problem, ListRange range, RankerSums& sums,
              Workspace& workspace) {
    CurvaturePass(problem, range, sums, workspace).add();
}

}  // namespace

constinit const Ranker PARTIALMIN_ISA::ranker = {add_sums, PARTIALMIN_ISA::add_ranker_slope};

}  // namespace partialmin::kernels

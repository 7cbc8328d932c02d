// The loss and gradient of a linear ranker, as fast as the rows come from memory.
//
// The gradient is X'r, for the residuals r = v (Y P - y). Rows are used as they are, so large
// values cost digits: this pass only guides the search, and curvature.cpp confirms its end.
#include "kernels/base/packing.hpp"
#include "kernels/ranker/by_rows.hpp"
#include "kernels/ranker/list_runs.hpp"
#include "kernels/ranker/table.hpp"

namespace partialmin::kernels {
namespace {

/// Columns whose rows are adjacent. Each keeps a vector of sums.
template <class T>
struct ByColumns {
    const T* data;
    Index stride;
    Index width;

    /// Each of the two products fetches half of a strip's columns for the next run.
    template <int N>
    PARTIALMIN_INLINE Array<Doubles, N> read(Index first, Index row, Index rows, int half) const {
        Array<Doubles, N> values;
        for (int c = 0; c < N; ++c) {
            const T* x = data + (first + c) * stride + row;
            if (c % 2 == half) prefetch<2>(x, rows * Index{sizeof(T)});
            values[c] = load_doubles<step>(x);
        }
        return values;
    }

    void multiply(Index rows, const double* coef, double* scores, Fetcher&) const {
        for_each_strip<4>(width, [&]<int N>(Index first) {
            for (Index row = 0; row < rows; row += step) {
                const Array<Doubles, N> x = read<N>(first, row, rows, 0);
                Doubles sum = first == 0 ? Doubles{} : load(scores + row);
                for (int c = 0; c < N; ++c) sum = mul_add(x[c], splat(coef[first + c]), sum);
                store(scores + row, sum);
            }
        });
    }

    void add_transposed(Index rows, const double* residuals, double* sums, Fetcher&) const {
        for_each_strip<4>(width, [&]<int N>(Index first) {
            Array<Doubles, N> own;
            for (int c = 0; c < N; ++c) own[c] = load(sums + (first + c) * step);
            for (Index row = 0; row < rows; row += step) {
                const Array<Doubles, N> x = read<N>(first, row, rows, 1);
                for (int c = 0; c < N; ++c) own[c] = mul_add(x[c], load(residuals + row), own[c]);
            }
            for (int c = 0; c < N; ++c) store(sums + (first + c) * step, own[c]);
        });
    }
};

class SlopePass {
public:
    SlopePass(const RankerProblem& problem, ListRange range, Workspace& workspace)
        : x_(problem.x),
          by_columns_(x_.row_stride == 1),
          width_(max<Index>(x_.columns, step)),
          height_(by_columns_ ? 512 : padded(min<Index>(max<Index>(3072 / width_, 32), 256))),
          run_(problem, range, height_, workspace),
          tile_(workspace.zero_tile(height_, x_.columns)),
          coef_(workspace.zeros<double>(padded(width_))),
          row_coef_(workspace.zeros<double>(padded(width_))),
          row_sums_(workspace.zeros<double>(padded(width_))),
          column_sums_(workspace.zeros<double>(x_.columns * step)) {
        convert(problem.coef, x_.columns, coef_);
        for (Index column = 0; column < x_.columns; ++column) {
            row_coef_[place_in_row(column)] = coef_[column];
        }
    }

    void add(RankerSlope& slope) {
        const ByRows<double> shape{nullptr, 0, width_};
        while (run_.advance()) {
            if (run_.rows == 0) continue;
            run_.plan_fetches(2 * shape.fetches(run_.rows) + run_.own_fetches() + run_.lists);
            for_each_piece(false, [&](auto piece, Index first, Index rows, double* coef, double*) {
                piece.multiply(rows, coef, run_.logits + first, run_.fetch);
            });
            run_.find_probabilities(slope.loss);
            const double* residuals = find_residuals();
            for_each_piece(true, [&](auto piece, Index first, Index rows, double*, double* sums) {
                piece.add_transposed(rows, residuals + first, sums, run_.fetch);
            });
        }
        for (Index column = 0; column < x_.columns; ++column) {
            slope.gradient[column] +=
                row_sums_[place_in_row(column)] + reduce(load(column_sums_ + column * step), plus);
        }
    }

private:
    /// Where ByRows has the column, among its vectors laid end to end.
    [[nodiscard]] Index place_in_row(Index column) const {
        return column < vector_start(width_) ? column : column + step - width_ % step;
    }

    /// Calls visit(piece, first row, rows, its coefficients, its sums). A piece is read in whole
    /// vectors of rows, where it lies if it can be, and otherwise from a copy.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_piece(bool is_copied, const Visitor& visit) {
        for (Index first = 0; first < run_.rows; first += height_) {
            const Index rows = min(height_, run_.rows - first);
            Matrix x = x_.block(run_.first_row + first, 0, rows, x_.columns);
            const bool may_overrun = run_.first_row + first + rows + step <= x_.rows;
            const bool is_readable = by_columns_ || (x.column_stride == 1 && x.columns >= step);
            if (!may_overrun || !is_readable) {
                if (!is_copied || run_.rows > height_) pack(x, tile_.slice(0, rows));
                x = tile_.matrix();
            }
            with_float_type(x.dtype, [&]<class T>(T) {
                const auto* data = static_cast<const T*>(x.data);
                if (x.row_stride == 1) {
                    visit(ByColumns<T>{data, x.column_stride, x.columns}, first, rows, coef_,
                          column_sums_);
                } else {
                    visit(ByRows<T>{data, x.row_stride, width_}, first, rows, row_coef_, row_sums_);
                }
            });
        }
    }

    /// A list's last vector runs on into the next list, which then overwrites that part.
    const double* find_residuals() {
        double* const residuals = run_.logits;
        const double* const roots = run_.roots;
        const double* const labels = run_.labels;
        Fetcher fetch = run_.fetch;
        for (Index list = 0; list < run_.lists; ++list) {
            fetch();
            const double weight = run_.weights[list];
            const double share = weight * run_.totals[list] * run_.inverse_masses[list];
            run_.for_each_vector_of(list, [&](Index row, auto) {
                const Doubles root = load(roots + row);
                store(residuals + row, mul_add(share * root, root, -weight * load(labels + row)));
            });
        }
        store(residuals + run_.rows, Doubles{});
        run_.fetch = fetch;
        return residuals;
    }

    Matrix x_;
    bool by_columns_;
    Index width_;
    Index height_;
    ListRun run_;
    Tile tile_;
    double* coef_;
    double* row_coef_;
    double* row_sums_;
    double* column_sums_;
};

}  // namespace

void PARTIALMIN_ISA::add_ranker_slope(const RankerProblem& problem, ListRange range,
                                      RankerSlope& slope, Workspace& workspace) {
    SlopePass(problem, range, workspace).add(slope);
}

}  // namespace partialmin::kernels

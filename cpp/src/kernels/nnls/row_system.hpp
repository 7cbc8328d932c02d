// The matrix of Newton's method on the dual, which has an entry for each pair of rows.
#pragma once

#include "base/interrupt.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/nnls/triangle.hpp"

namespace partialmin::kernels {
namespace {

/// M = diag(base) + sum over the columns of weight * column * column'.
class RowSystem {
public:
    RowSystem(Tile rows, const double* base, Workspace& workspace)
        : rows_(rows),
          size_(rows.rows),
          base_(base),
          weights_(workspace.zeros<double>(rows.columns)),
          gathered_(workspace.zero_tile(gathered_columns, size_)),
          added_(workspace.zero_tile(size_, size_)),
          removed_(workspace.zero_tile(size_, size_)),
          cholesky_(size_, workspace),
          reflected_(workspace.tile(size_, size_)),
          triangle_(reflected_, workspace) {}

    /// Costs the square of the rows for each weight that has changed, and then their cube.
    void factorise(const double* weights) {
        Index changes = 0;
        Index present = 0;
        for (Index j = 0; j < rows_.columns; ++j) {
            changes += weights[j] != weights_[j] ? 1 : 0;
            present += weights[j] > 0 ? 1 : 0;
        }
        if (changes == 0 && is_factorised_) return;
        if (changes >= present) clear();
        update_sums(weights);
        if (has_cancelled()) {
            clear();
            update_sums(weights);
        }
        is_factorised_ = true;
        triangle_.clear();
        if (!try_cholesky()) reflect_columns();
    }

    /// values = M^-1 values.
    void solve(double* values) const {
        if (triangle_.size() == 0) return cholesky_.solve(values);
        triangle_.solve_transposed(values);
        triangle_.solve(values);
    }

private:
    static constexpr Index gathered_columns = 64;

    static void erase(Tile tile) {
        for (Index at = 0; at < tile.rows * tile.stride; at += step)
            store(tile.data + at, Doubles{});
    }

    void clear() {
        erase(added_);
        erase(removed_);
        for (Index j = 0; j < rows_.columns; ++j) weights_[j] = 0;
    }

    /// Passes `use` tiles whose rows are the columns with a positive weight, times its root.
    template <class Weight>
    void gather(const Weight& weight, void (*use)(Tile, Tile), Tile result) const {
        Index columns[gathered_columns];
        double roots[gathered_columns];
        for (Index j = 0; j < rows_.columns;) {
            Index count = 0;
            for (; j < rows_.columns && count < gathered_columns; ++j) {
                columns[count] = j;
                roots[count] = weight(j);
                count += roots[count] > 0 ? 1 : 0;
            }
            for (Index at = 0; at < count; ++at) roots[at] = sqrt(roots[at]);
            for (Index i = 0; i < size_; ++i) {
                const double* row = rows_[i];
                double* entries = gathered_.data + i;
                for (Index at = 0; at < count; ++at) {
                    entries[at * gathered_.stride] = roots[at] * row[columns[at]];
                }
            }
            if (size_ >= 128) check_interrupt();
            if (count > 0) use(gathered_.slice(0, count), result);
        }
    }

    void update_sums(const double* weights) {
        gather([&](Index j) { return weights[j] - weights_[j]; }, add_lower_gram, added_);
        gather([&](Index j) { return weights_[j] - weights[j]; }, add_lower_gram, removed_);
        copy(weights_, weights, rows_.columns);
    }

    [[nodiscard]] bool has_cancelled() const {
        for (Index i = 0; i < size_; ++i) {
            if (removed_[i][i] > 0.99 * (base_[i] + added_[i][i])) return true;
        }
        return false;
    }

    bool try_cholesky() {
        const Tile negated = cholesky_.start(size_);
        bool rounding_hides_base = false;
        for (Index i = 0; i < size_; ++i) {
            for (Index at = 0; at <= i; at += step) {
                store(negated[i] + at, load(removed_[i] + at) - load(added_[i] + at));
            }
            negated[i][i] -= base_[i];
            rounding_hides_base |= added_[i][i] > 1e11 * base_[i];
        }
        return cholesky_.factorise(rounding_hides_base ? 1e-6 : 0);
    }

    /// Householder's method keeps the base however heavy the weights are.
    void reflect_columns() {
        erase(reflected_);
        for (Index i = 0; i < size_; ++i) reflected_[i][i] = sqrt(base_[i]);
        gather([&](Index j) { return weights_[j]; }, fold_into_triangle, reflected_);
        for (Index i = 0; i < size_; ++i) triangle_.append(i, 1 / reflected_[i][i]);
    }

    Tile rows_;
    Index size_;
    const double* base_;
    double* weights_;
    Tile gathered_;
    Tile added_;
    Tile removed_;
    Cholesky cholesky_;
    Tile reflected_;
    Triangle triangle_;  ///< Empty while Cholesky's factor serves.
    bool is_factorised_ = false;
};

}  // namespace
}  // namespace partialmin::kernels

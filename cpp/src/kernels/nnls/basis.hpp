// The held rows, each solved for one of the free variables: its basic variable.
//
// Elimination, unlike rotation, never mixes variables of different units. Each number comes with a
// scale, the size of the terms that were summed into it, against which alone it is judged to be 0.
#pragma once

#include "kernels/nnls/triangle.hpp"

namespace partialmin::kernels {
namespace {

/// What is left of a sum, relative to its terms, when they cancel but for rounding.
constexpr double negligible = 5e-14;

/// A padded vector, and the scale of each entry.
struct Scaled {
    double* values;
    double* scales;

    static Scaled zeros(Index size, Workspace& workspace) {
        return {workspace.zeros<double>(padded(size)), workspace.zeros<double>(padded(size))};
    }
};

class Basis {
public:
    /// `norms` are positive. They only choose among the variables.
    Basis(Tile rows, Index size, const double* norms, Workspace& workspace)
        : rows_(rows),
          size_(size),
          norms_(norms),
          held_rows_(workspace.take<Index>(rows.rows)),
          basics_(workspace.take<Index>(rows.rows)),
          free_(workspace.take<Index>(size)),
          is_basic_(workspace.zeros<bool>(size)),
          gathered_(workspace.tile(min(rows.rows, size) + 1, size)),
          reduced_(workspace.tile(gathered_.rows, size)),
          inverse_(workspace.tile(gathered_.rows, gathered_.rows)),
          sums_(Scaled::zeros(max(size, gathered_.rows), workspace)) {}

    [[nodiscard]] Index count() const { return count_; }
    [[nodiscard]] Index row_at(Index position) const { return held_rows_[position]; }
    [[nodiscard]] Index basic_at(Index position) const { return basics_[position]; }
    [[nodiscard]] bool is_basic(Index variable) const { return is_basic_[variable]; }

    /// `is_held` flags the variables and then the rows. A row that depends on the earlier ones
    /// loses its flag. Costs O(rows^2 free variables).
    void rebuild(bool* is_held) {
        width_ = count_ = 0;
        for (Index j = 0; j < size_; ++j) {
            is_basic_[j] = false;
            if (!is_held[j]) free_[width_++] = j;
        }
        for (Index i = 0; i < rows_.rows; ++i) {
            if (is_held[size_ + i]) is_held[size_ + i] = add(i);
        }
        for (Index p = 0; p < count_; ++p) is_basic_[basics_[p] = free_[basics_[p]]] = true;
    }

    /// Sets the basic variables of `direction` so that the held rows change by `changes`, which is
    /// by row and may be null for none. Sets all the scales.
    void complete(const double* changes, Scaled direction) const {
        double* d = direction.values;
        for (Index p = 0; p < count_; ++p) d[basics_[p]] = 0;
        // The second round removes the errors of the inverse.
        for (int round = 0; round < 2; ++round) {
            clear_sums();
            for (Index p = 0; p < count_; ++p) {
                const double wanted = changes != nullptr ? changes[held_rows_[p]] : 0;
                sums_.values[p] = wanted - dot(rows_[held_rows_[p]], d, size_);
            }
            for (Index p = 0; p < count_; ++p)
                d[basics_[p]] += dot(inverse_[p], sums_.values, count_);
        }
        find_scales(direction);
        for (Index p = 0; p < count_; ++p) {
            const Index j = basics_[p];
            if (abs(d[j]) <= epsilon * direction.scales[j]) d[j] = 0;
        }
    }

    /// A basic variable is only as accurate as the terms of the rows that decide it.
    void find_scales(Scaled vector) const {
        for (Index at = 0; at < size_; at += step) {
            store(vector.scales + at, abs(load(vector.values + at)));
        }
        clear_sums();
        for (Index p = 0; p < count_; ++p) {
            sums_.scales[p] = absolute_dot(rows_[held_rows_[p]], vector.values, size_);
        }
        for (Index p = 0; p < count_; ++p) {
            vector.scales[basics_[p]] = absolute_dot(inverse_[p], sums_.scales, count_);
        }
    }

    /// Takes from a gradient the multiples of the held rows that cancel it on the basic variables.
    /// `multipliers` is by row, and gets 0 for the others.
    void price(Scaled gradient, Scaled multipliers) const {
        for (Index i = 0; i < rows_.rows; ++i) multipliers.values[i] = multipliers.scales[i] = 0;
        for (int round = 0; round < 2 && count_ > 0; ++round) {
            clear_sums();
            for (Index p = 0; p < count_; ++p) {
                const Index j = basics_[p];
                add_scaled(sums_, gradient.values[j], round * gradient.scales[j], inverse_[p],
                           count_);
            }
            for (Index p = 0; p < count_; ++p) {
                const Index i = held_rows_[p];
                multipliers.values[i] += sums_.values[p];
                multipliers.scales[i] = sums_.scales[p] + abs(multipliers.values[i]);
                // The first round adds the rows' own terms to the scales, for the second to carry.
                add_scaled(gradient, -sums_.values[p], multipliers.scales[i], rows_[i], size_);
            }
        }
    }

private:
    static void add_scaled(Scaled sum, double factor, double scale, const double* row, Index size) {
        for (Index at = 0; at < size; at += step) {
            store(sum.values + at, mul_add(splat(factor), load(row + at), load(sum.values + at)));
            store(sum.scales + at,
                  mul_add(splat(scale), abs(load(row + at)), load(sum.scales + at)));
        }
    }

    void clear_sums() const {
        for (Index at = 0; at <= count_; at += step) {
            store(sums_.values + at, Doubles{});
            store(sums_.scales + at, Doubles{});
        }
    }

    /// One step of Gauss-Jordan elimination. Until rebuild() ends, basics_ holds places in free_.
    bool add(Index row) {
        double* entries = reduced_[count_];
        for (Index at = 0; at < padded(width_); ++at) {
            entries[at] = gathered_[count_][at] = at < width_ ? rows_[row][free_[at]] : 0;
        }
        for (Index at = 0; at < inverse_.stride; ++at) inverse_[count_][at] = at == count_ ? 1 : 0;
        for (Index p = 0; p < count_; ++p) eliminate(count_, p);

        erase_rounding();
        const Index pivot = choose_pivot();
        if (pivot == no_column) return false;
        const double inverse = 1 / entries[pivot];
        for (Index at = 0; at < width_; ++at) entries[at] *= inverse;
        for (Index at = 0; at <= count_; ++at) inverse_[count_][at] *= inverse;
        entries[pivot] = 1;
        held_rows_[count_] = row;
        basics_[count_] = pivot;
        for (Index p = 0; p < count_; ++p) eliminate(p, count_);
        ++count_;
        return true;
    }

    /// Removes the basic variable of one position from the row at another.
    void eliminate(Index from, Index by) {
        const double factor = reduced_[from][basics_[by]];
        if (factor == 0) return;
        const auto subtract = [&](Tile tile, Index width) {
            for (Index at = 0; at < width; at += step) {
                const Doubles before = load(tile[from] + at);
                const Doubles after = mul_add(splat(-factor), load(tile[by] + at), before);
                store(tile[from] + at, abs(after) > 8 * epsilon * abs(before) ? after : Doubles{});
            }
        };
        subtract(reduced_, width_);
        subtract(inverse_, count_ + 1);
    }

    /// Sums the new row afresh, and eliminates again what the errors of the inverse have left of
    /// the basic variables. That carries their scales over, so that no such error passes for a
    /// pivot.
    void erase_rounding() {
        const Scaled row{reduced_[count_], sums_.scales};
        for (Index at = 0; at < width_; at += step) {
            store(row.values + at, Doubles{});
            store(row.scales + at, Doubles{});
        }
        for (Index p = 0; p <= count_; ++p) {
            const double factor = inverse_[count_][p];
            if (factor != 0) add_scaled(row, factor, abs(factor), gathered_[p], width_);
        }
        for (Index p = 0; p < count_; ++p) {
            const double left = row.values[basics_[p]];
            const double scale = row.scales[basics_[p]];
            if (scale == 0) continue;
            add_scaled(row, -left, scale, reduced_[p], width_);
            add_multiple(inverse_[count_], -left, inverse_[p], count_);
        }
        for (Index at = 0; at < width_; at += step) {
            const Doubles entry = load(row.values + at);
            store(row.values + at,
                  abs(entry) > negligible * load(row.scales + at) ? entry : Doubles{});
        }
    }

    /// The variable that disturbs the fit least for each unit of the new row.
    [[nodiscard]] Index choose_pivot() const {
        const double* entries = reduced_[count_];
        Index pivot = no_column;
        double best = 0;
        for (Index at = 0; at < width_; ++at) {
            const double lightness = abs(entries[at]) / norms_[free_[at]];
            if (lightness <= best) continue;
            best = lightness;
            pivot = at;
        }
        return pivot;
    }

    Tile rows_;
    Index size_;
    const double* norms_;
    Index* held_rows_;
    Index* basics_;
    Index* free_;
    bool* is_basic_;
    Tile gathered_;  ///< The held rows, on the free variables alone.
    Tile reduced_;   ///< inverse_ times gathered_.
    Tile inverse_;   ///< Of the held rows on the basic variables.
    Scaled sums_;
    Index count_ = 0;
    Index width_ = 0;
};

}  // namespace
}  // namespace partialmin::kernels

// The products that the support solver takes from a SupportMatrix.
#pragma once

#include "kernels/nnls/batch_table.hpp"
#include "kernels/nnls/conjugate_basis.hpp"

namespace partialmin::kernels {
namespace {

/// out = A' values, padded. Long sums wait for themselves, unless eight are under way.
inline void correlate(const SupportMatrix& matrix, const double* values, double* out) {
    multiply<padded(1)>(matrix.columns, matrix.columns.columns, values, out);
}

inline void forget_gram_rows(SupportMatrix& matrix) {
    for (Index j = 0; j < matrix.size; ++j) matrix.gram_rows[j] = nullptr;
    matrix.n_kept = 0;
}

/// How many rows of the Gram matrix one solve may count on, whatever earlier solves have kept.
inline Index rows_per_solve(const SupportMatrix& matrix) {
    return matrix.kept_rows.rows == matrix.size ? INT64_MAX : matrix.kept_rows.rows / 2;
}

inline void make_room_for_a_solve(SupportMatrix& matrix) {
    if (matrix.n_kept > rows_per_solve(matrix)) forget_gram_rows(matrix);
}

inline const double* form_gram_row(SupportMatrix& matrix, const Settings& settings, Index j) {
    double* row = matrix.kept_rows[matrix.n_kept++];
    correlate(matrix, matrix.columns[j], row);
    for (Index at = 0; settings.penalty.rows > 0 && at < matrix.size; at += step) {
        store(row + at, load(row + at) + load(settings.penalty_gram[j] + at));
    }
    return matrix.gram_rows[j] = row;
}

/// A row of A'A + P'P.
PARTIALMIN_INLINE const double* gram_row(SupportMatrix& matrix, const Settings& settings, Index j) {
    return matrix.gram_rows[j] != nullptr ? matrix.gram_rows[j]
                                          : form_gram_row(matrix, settings, j);
}

/// Multiplies a column by the roots of the weights, and returns its sum of squares. That is NaN
/// unless it is safe, or every entry that has a weight is zero.
inline double weigh(const SupportMatrix& matrix, double* values) {
    Doubles squares{};
    Doubles sizes{};
    for (Index at = 0; at < matrix.columns.columns; at += step) {
        const Doubles root = load(matrix.roots + at);
        const Doubles weighted = load(values + at) * root;
        sizes += root > 0 ? abs(load(values + at)) : Doubles{};
        squares = mul_add(weighted, weighted, squares);
        store(values + at, weighted);
    }
    const double square = reduce(squares, plus);
    return is_safe_square(square) || reduce(sizes, plus) == 0 ? square : __builtin_nan("");
}

}  // namespace
}  // namespace partialmin::kernels

#include "kernels/nnls/support_matrix.hpp"

#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"

namespace partialmin::kernels {
namespace {

/// A tile of zeros whose rows are an odd number of lines apart, so that they share no cache set.
Tile staggered_tile(Index rows, Index columns, Workspace& workspace) {
    const Index stride = padded(columns) | padded(1);
    return {workspace.zeros<double>(rows * stride), rows, columns, stride};
}

}  // namespace

SupportMatrix PARTIALMIN_ISA::reserve_matrix(Index rows, Index columns, Workspace& workspace) {
    constexpr Index most_kept_entries = Index{1} << 21;
    const Index free = min(columns, most_in_support);
    return {.size = columns,
            .columns = staggered_tile(padded(columns), rows, workspace).slice(0, columns),
            .roots = workspace.zeros<double>(padded(rows)),
            .squares = workspace.zeros<double>(padded(columns)),
            .kept_rows = workspace.tile(min(columns, most_kept_entries / columns), columns),
            .n_kept = 0,
            .gram_rows = workspace.take<const double*>(columns),
            .directions = staggered_tile(padded(free), free, workspace),
            .all_directions = {},
            .growth_of_all = 0};
}

bool PARTIALMIN_ISA::load_matrix(Matrix a, Numbers weights, const Settings& settings,
                                 SupportMatrix& matrix) {
    forget_gram_rows(matrix);
    matrix.all_directions = {};
    pack({a.data, a.dtype, a.columns, a.rows, a.column_stride, a.row_stride}, matrix.columns);
    if (weights) convert(weights, a.rows, matrix.roots);
    for (Index at = 0; at < a.rows; at += step) {
        store(matrix.roots + at, weights ? sqrt(load(matrix.roots + at)) : splat(1.0));
    }
    for (Index j = 0; j < a.columns; ++j) {
        matrix.squares[j] = weigh(matrix, matrix.columns[j]);
        if (!(matrix.squares[j] >= 0)) return false;
        if (settings.penalty.rows > 0) matrix.squares[j] += settings.penalty_gram[j][j];
    }
    return true;
}

}  // namespace partialmin::kernels

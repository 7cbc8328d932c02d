// One pass over a wide matrix for the slopes of all its columns.
#include "kernels/base/packing.hpp"
#include "kernels/nnls/wide.hpp"

namespace partialmin::kernels {
namespace {

constexpr Index band_rows = 8;

/// The band's rows need be neither aligned nor padded.
void add_band(Matrix band, const double* residuals, const double* weights, double* slopes,
              double* squares) {
    const auto* data = static_cast<const double*>(band.data);
    for (Index at = 0; at < band.columns; at += step) {
        const auto present = static_cast<int>(min<Index>(band.columns - at, step));
        Doubles slope{};
        Doubles square{};
        for (Index row = 0; row < band.rows; ++row) {
            const Doubles entries = load_first(data + row * band.row_stride + at, present);
            slope = mul_add(splat(residuals[row]), entries, slope);
            if (squares != nullptr) square = mul_add(weights[row] * entries, entries, square);
        }
        store(slopes + at, load(slopes + at) + slope);
        if (squares != nullptr) store(squares + at, load(squares + at) + square);
    }
}

}  // namespace

void PARTIALMIN_ISA::add_slopes(Matrix a, const double* residuals, const double* weights,
                                Tile scratch, double* slopes, double* squares) {
    constexpr double ones[band_rows] = {1, 1, 1, 1, 1, 1, 1, 1};
    const bool is_readable = a.dtype == Dtype::float64 && a.has_adjacent_columns();
    for (Index first = 0; first < a.rows; first += scratch.rows) {
        Matrix part = a.block(first, 0, min(scratch.rows, a.rows - first), a.columns);
        if (!is_readable) {
            pack(part, scratch.slice(0, part.rows));
            part = scratch.matrix().block(0, 0, part.rows, a.columns);
        }
        for (Index row = 0; row < part.rows; row += band_rows) {
            const Matrix band = part.block(row, 0, min(band_rows, part.rows - row), a.columns);
            add_band(band, residuals + first + row,
                     weights != nullptr ? weights + first + row : ones, slopes, squares);
        }
    }
}

}  // namespace partialmin::kernels

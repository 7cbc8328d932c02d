// The kernels that solve many small problems.
#pragma once

#include "kernels/nnls/table.hpp"

namespace partialmin::kernels {

/// Where entry (i, j) lies in a lower triangle that is stored row by row.
PARTIALMIN_INLINE constexpr Index in_triangle(Index i, Index j) {
    return i * (i + 1) / 2 + j;
}

/// Problems side by side, one in each lane of a vector: an "entry" is `Batches::lanes` doubles.
struct LaneProblems {
    Index size;
    double* gram;   ///< The entries of the lower triangle of [A b]'[A b], row by row.
    double* lower;  ///< `size` entries, like the next four.
    double* upper;
    double* l2;

    double* x;
    double* dual;
    double* rnorm;   ///< One entry. Negative where it is too small to take from the Gram matrix.
    double* kkt;     ///< One entry.
    double* rounds;  ///< One entry. 0 for a problem that must be solved in some other way.
};

/// The data of as many problems as `targets` has rows, which is one for each lane at most.
struct LaneRows {
    MatrixStack a;
    Matrix targets;
    Matrix weights;  ///< With no data for none.
};

/// The most variables that `solve_on_support` can free.
constexpr Index most_in_support = 256;

/// A matrix as `solve_on_support` reads it, and the room in which it works. One thread may use it.
struct SupportMatrix {
    Index size;
    Tile columns;   ///< A row for each column, times the roots of the weights; then rows of zeros.
    double* roots;  ///< Of the weights, padded.
    double* squares;  ///< The diagonal of the Gram matrix with the penalty's, padded.

    /// Each row of that Gram matrix is formed when it is first needed, and kept for later targets.
    Tile kept_rows;
    Index n_kept;
    const double** gram_rows;  ///< Null for those that are not kept.

    Tile directions;  ///< All zeros between solves.

    /// The directions with every variable free, from which a solve may start; or no rows.
    Tile all_directions;
    double growth_of_all;
};

struct Batches {
    int lanes;

    /// Fills the Gram matrices. A negative weight makes the corner NaN.
    void (*find_lane_grams)(const LaneRows&, const LaneProblems&, Workspace&);
    void (*solve_lanes)(const LaneProblems&, Workspace&);

    /// Copies `size` entries to a row of that length for each of the first `count` lanes.
    void (*copy_lanes)(double* entries, Index size, Index count, double* out);

    /// Room for matrices of this shape.
    SupportMatrix (*reserve_matrix)(Index rows, Index columns, Workspace&);

    /// False if a column's square is unsafe, as it is after NaN or a negative weight.
    bool (*load_matrix)(Matrix a, Numbers weights, const Settings&, SupportMatrix&);

    /// Saves time on many targets, if the columns are independent. It holds until the next
    /// load, for settings with the same l2 and penalty that have a total if these do.
    void (*prepare_start)(SupportMatrix&, const Settings&, Workspace&);

    /// Ignores the constraints. False if the problem must be solved in some other way.
    bool (*solve_on_support)(SupportMatrix&, Numbers b, const Settings&, Solution&, Workspace&);
};

#ifdef PARTIALMIN_ISA
namespace PARTIALMIN_ISA {
void find_lane_grams(const LaneRows&, const LaneProblems&, Workspace&);
SupportMatrix reserve_matrix(Index rows, Index columns, Workspace&);
bool load_matrix(Matrix a, Numbers weights, const Settings&, SupportMatrix&);
void prepare_start(SupportMatrix&, const Settings&, Workspace&);
bool solve_on_support(SupportMatrix&, Numbers b, const Settings&, Solution&, Workspace&);
}  // namespace PARTIALMIN_ISA
#endif

}  // namespace partialmin::kernels

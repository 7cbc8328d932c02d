// The boundary between the core and its hot loops. Each instruction set fills one Table.
//
// Kernels check nothing unless they say so, and run on the caller's thread.
#pragma once

#include "base/problems.hpp"
#include "base/views.hpp"
#include "base/workspace.hpp"

namespace partialmin::kernels {

struct Extent {
    Index lowest;
    Index highest;
};

/// Single passes over a vector.
struct Scans {
    /// False if a number is NaN, or is subnormal while `lowest` is positive.
    bool (*all_within)(Numbers, Index count, double lowest, double highest);

    /// Whether each exposure lies within the limits, or is 0 and has no positive label.
    bool (*exposures_within)(Numbers exposure, Numbers labels, Index count, double lowest,
                             double highest);

    /// Requires integers, and at least one.
    Extent (*integer_extent)(Numbers, Index count);

    bool (*never_falls)(const Code*, Index count);
    void (*to_doubles)(Numbers, Index count, double* out);
    void (*gather)(Numbers, const Index* positions, Index count, double* out);

    /// The elementary functions of all the kernels, over float32 or float64 of unit stride.
    void (*exp)(Numbers, Index count, void* out);
    void (*exp_not_positive)(Numbers, Index count, void* out);
    void (*log)(Numbers, Index count, void* out);
};

constexpr Index widest_panel = 16;

/// So many columns have centres that fill one cache line.
constexpr Index narrow_panel = 4;

/// Passes over the rows of a matrix, which has adjacent columns or at most `widest_panel`.
///
/// `centres` has 2 * columns doubles per group: a shift for each column, then an offset from it.
/// While the rows are being added, the offsets hold weighted sums.
struct Projection {
    /// Takes the shifts from the groups' anchor rows, or 0 for row -1, and zeroes the sums.
    /// This one accepts any matrix.
    void (*start)(Matrix, const Index* anchors, Index groups, double* centres);
    void (*add)(Matrix, const Code*, Numbers weights, Index groups, double* centres);

    /// Divides the sums by the groups' total weights. False if an offset is not finite.
    bool (*finish)(Numbers totals, Index groups, Index columns, double* centres);

    /// out = (z - shift) - offset. `out` may be `z`. `past_caches` suits a huge output.
    void (*subtract)(Matrix z, const Code*, Index groups, const double* centres, MutableMatrix out,
                     bool past_caches);

    /// out = shift + offset. With null codes, row i is group i.
    void (*spread)(const Code*, Index groups, const double* centres, MutableMatrix out,
                   bool past_caches);

    /// For float32 in adjacent columns, whose sums in doubles need no shift: one double per column.
    void (*add_floats)(Matrix, const Code*, Index groups, double* sums);
    void (*divide_sums)(const Index* sizes, Index groups, Index columns, double* sums);
    decltype(subtract) subtract_from_floats;
};

/// Both return the sum of the lists' values.
struct Segments {
    /// Lists [first, last) of rows in list order.
    double (*in_order)(const SegmentProblem&, const Index* offsets, Index first, Index last);
    double (*scattered)(const SegmentProblem&, const Code*, Index rows, Index lists, Workspace&);
};

struct Flattened {
    /// Adds each row's 1 and label to its list's pair of doubles.
    void (*tally)(Numbers list_id, Numbers labels, Index rows, double* sizes_and_totals);

    /// Fills four floats per list for `evaluate`. False if a list's numbers are unusable.
    bool (*prepare)(const FlattenedProblem&, void* records);

    /// Whether a row belongs to a list that `prepare` found unusable.
    bool (*names_unusable_list)(const FlattenedProblem&, const void* records);

    /// Returns the loss of rows [first, last). Unless sparse, adds their grad_u to `list_sums`.
    double (*evaluate)(const FlattenedProblem&, const void* records, Index first, Index last,
                       double* list_sums);
};

/// The rows of [A b], each centred on its group if there are codes, times the root of its weight.
struct Rows {
    Matrix a;
    Matrix b;
    Numbers weights;
    const Code* codes = nullptr;
    Index groups = 0;
    double* a_centres = nullptr;
    double* b_centres = nullptr;
    double row_scale = 1;
    const double* column_scales = nullptr;  ///< Padded; null for none.

    [[nodiscard]] PARTIALMIN_INLINE Rows slice(Index first, Index count) const {
        Rows part = *this;
        part.a = a.block(first, 0, count, a.columns);
        part.b = b.block(first, 0, count, 1);
        part.weights = weights.skip(first);
        part.codes = codes != nullptr ? codes + first : nullptr;
        return part;
    }
};

/// Passes over Rows. Each goes through `scratch`, a tile of any height with the width of [A b].
struct RowPasses {
    /// Adds the lower triangle of the Gram matrix, and leaves the rest undefined. Grouped rows
    /// are only shifted, and are added to the sums in their centres.
    void (*add_gram)(const Rows&, Tile scratch, Tile gram);

    /// Fills the padded `border` with A'Wb and then b'Wb. `a` has a column fewer than `border`.
    void (*find_border)(Tile a, Numbers b, const double* weights, double* border);

    /// Adds sum(S S' / total) over the groups' sums S to the lower triangle of `gram`.
    void (*add_gram_of_sums)(const Rows&, Numbers totals, Tile scratch, Tile gram);

    /// Adds each group's total times its squared shifts to the padded `squares`.
    void (*add_squared_shifts)(const Rows&, const double* totals, double* squares);

    /// Each group's mean of b - A coefficients. False if one is not finite.
    bool (*find_intercepts)(const Rows&, const double* coefficients, double* intercepts);

    /// Raises the padded `peaks` to the columns' largest magnitudes. False if one is not finite.
    bool (*find_peaks)(const Rows&, Tile scratch, double* peaks);

    /// Adds the squares of as much of each entry as rounding its uncentred value could explain.
    void (*add_rounding)(const Rows&, Tile scratch, double* squares);

    /// Folds the rows into an upper triangle by Householder reflections.
    void (*add_to_triangle)(const Rows&, Tile scratch, Tile triangle);
    void (*merge_triangle)(Tile spent, Tile triangle);

    /// Copies the rows into a tile of their own height.
    void (*copy)(const Rows&, Tile out);

    /// The sum of the squared products of the rows with a padded vector.
    double (*squared_residual)(const Rows&, Tile scratch, const double* coefficients);
};

/// Whether a sum of squares of this size has neither overflowed nor underflowed.
template <class V>
PARTIALMIN_INLINE auto is_safe_square(V square) {
    return square > 1e-140 && square < 1e140;
}

/// A squared residual taken from a Gram matrix needs this share of the terms that make it up.
constexpr double least_trusted_residual = 1e-5;

/// min x'Hx / 2 - c'x.
struct GramProblem {
    Tile gram;            ///< Symmetric: H, bordered by c.
    const double* norms;  ///< Padded. Entry (i, j) is accurate relative to norms[i] * norms[j].
    double target_norm;   ///< |b|, or a stand-in for it.
    bool has_fallback;    ///< Whether to give up on ill-conditioning, or to do what can be done.
};

/// min |Ax - b|^2 / 2.
struct DataProblem {
    Tile rows;            ///< [A b], with entries of order 1 at most.
    const double* noise;  ///< Padded. The norm of the error in each of its columns.
};

struct Solvers {
    /// False if the problem has a fallback and needs it.
    bool (*solve_gram)(const GramProblem&, const Constraints&, Solution&, Workspace&);
    void (*solve_data)(const DataProblem&, const Constraints&, Solution&, Workspace&);

    /// Whether H + diag(margins) has a Cholesky factor.
    bool (*is_definite)(Tile gram, const double* margins, Workspace&);

    /// Marks each column of A that the others explain to within the noise.
    void (*find_dependent)(const DataProblem&, bool* dependent, Workspace&);
};

/// Problems side by side, one in each lane of a vector: an "entry" is `Batches::lanes` doubles.
struct LaneProblems {
    Index size;
    const double* gram;  ///< The entries of the lower triangle of [A b]'[A b], row by row.
    double l2;
    const Constraints* constraints;  ///< Without a total.

    double* x;       ///< `size` entries.
    double* dual;    ///< The same.
    double* rnorm;   ///< One entry. Negative where it is too small to take from the Gram matrix.
    double* kkt;     ///< One entry.
    double* rounds;  ///< One entry. 0 for a problem that must be solved in some other way.
};

struct Batches {
    int lanes;
    void (*solve)(const LaneProblems&, Workspace&);
};

/// Sums of the outer products of vectors of n entries, each sum held as two doubles.
///
/// A tile has n rows of high parts, n of low parts, and a row of squared rounding errors. Entries
/// above the diagonal are kept too, except perhaps in the last column.
struct Moments {
    /// `vector` and `errors` are padded.
    void (*add)(Tile sums, const double* vector, const double* errors);
    void (*scale)(Tile sums, double factor);

    /// Rounds added - removed into `gram`.
    void (*subtract)(Tile added, Tile removed, Tile gram);
};

struct Ranker {
    /// Adds lists [first, last) to the sums, of whose matrices only the lower triangles count.
    /// Scratch follows the longest list.
    void (*add)(const RankerProblem&, const Index* offsets, Index first, Index last, RankerSums&,
                Workspace&);
};

struct Coordinates {
    /// Makes up to `most` sweeps, each of as many steps as there are variables, and stops early
    /// within the tolerance. Notes what each sweep gained, and returns how many there were.
    /// A variable whose diagonal entry is 0 stays where it is.
    Index (*descend)(const CoordinateProblem&, Index most, double* gains, Workspace&);
};

/// Weighted cells, sorted into groups. Each cell has a level of each of `factors` factors.
struct CellView {
    Index levels;  ///< Of all the factors together. A cell may also name the spare level `levels`.
    Index factors;
    Index largest_group;
    const Index* offsets;
    const Code* cell_levels;
    const double* weights;
    const double* inverse_totals;  ///< Of each group's weight.
};

/// L D L', where column k of L has a 1 in row pivots[k], and rows that are no pivot have no column.
struct FactorView {
    Index columns;
    const Code* pivots;
    const Index* offsets;
    const Code* rows;
    const double* values;
    const double* inverse_diagonal;
};

/// Every matrix here holds doubles, and has adjacent columns.
struct Effects {
    /// Adds each weighted row to the sums of its level.
    void (*add_by_level)(Matrix rows, const Code*, const double* weights, MutableMatrix sums);
    void (*add_squares)(Matrix rows, const double* weights, double* squares);
    void (*subtract_by_level)(MutableMatrix rows, const Code*, Matrix effects);

    /// Gives each cell of groups [first, last) its levels' sum of x, centres that within the group,
    /// and totals it by level.
    void (*multiply)(const CellView&, Index first, Index last, Matrix x, MutableMatrix out,
                     Workspace&);

    /// How far each group's mean of that sum lies above its first cell's.
    void (*find_drifts)(const CellView&, Matrix x, MutableMatrix out, Workspace&);

    void (*solve)(const FactorView&, Matrix b, MutableMatrix out, Workspace&);
};

struct Table {
    const char* isa;
    const Scans* scans;
    const Projection* projection;
    const Segments* segments;
    const Flattened* flattened;
    const RowPasses* row_passes;
    const Solvers* solvers;
    const Batches* batches;
    const Moments* moments;
    const Ranker* ranker;
    const Coordinates* coordinates;
    const Effects* effects;
};

#ifdef PARTIALMIN_ISA
namespace PARTIALMIN_ISA {
extern const Scans scans;
extern const Projection projection;
extern const Segments segments;
extern const Flattened flattened;
extern const RowPasses row_passes;
extern const Solvers solvers;
extern const Batches batches;
extern const Moments moments;
extern const Ranker ranker;
extern const Coordinates coordinates;
extern const Effects effects;
extern const Table table;
}  // namespace PARTIALMIN_ISA
#endif

}  // namespace partialmin::kernels

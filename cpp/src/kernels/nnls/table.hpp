// The kernels that solve small problems with bounds.
#pragma once

#include "base/workspace.hpp"
#include "kernels/linalg/table.hpp"
#include "nnls/problem.hpp"

namespace partialmin::kernels {

/// Up to this growth of the rounding errors, eleven digits or more survive.
constexpr double trusted_growth = 1e4;

/// A squared residual taken from a Gram matrix needs this share of the terms that make it up.
constexpr double least_trusted_residual = 1e-5;

/// A relative slope below this may be rounding.
constexpr double doubtful_slope = 1e-10;

/// The slope of l1 |x| in variable j. At a kink between the bounds, the one nearest to `wanted`.
PARTIALMIN_INLINE double l1_slope(const Settings& settings, Index j, double x, double wanted) {
    if (settings.l1 == nullptr) return 0;
    const double l1 = settings.l1[j];
    if (x > 0 || settings.lower[j] >= 0) return l1;
    if (x < 0 || settings.upper[j] <= 0) return -l1;
    if (wanted > l1) return l1;
    return wanted < -l1 ? -l1 : wanted;
}

/// What the pivoting leaves for the next solve with the same H and bounds. Reusing it saves time,
/// and changes no bit of the answer.
struct KeptTableau {
    static constexpr Index most_variables = 128;
    static constexpr Index vectors = 7;  ///< Those that it holds beside its columns.

    PARTIALMIN_INLINE static Index doubles(Index size) { return (size + vectors) * padded(size); }

    double* memory = nullptr;
    bool is_reusable = false;
};

/// min x'Hx / 2 - c'x.
struct GramProblem {
    Tile gram;            ///< Symmetric: H, bordered by c.
    const double* norms;  ///< Padded. Entry (i, j) is accurate relative to norms[i] * norms[j].
    double target_norm;   ///< |b|, or a stand-in for it.
    bool has_fallback;    ///< Whether to give up on ill-conditioning, or to do what can be done.
    KeptTableau* kept = nullptr;
};

/// min |Ax - b|^2 / 2.
struct DataProblem {
    Tile rows;            ///< [A b], with entries of order 1 at most.
    const double* noise;  ///< Padded. The norm of the error in each of its columns.
};

/// Valid rows whose columns have safe squares.
struct MeasuredRows {
    Matrix a;
    const double* target;
    const double* weights;  ///< Null for none.
    const double* norms;    ///< Weighted, and with l2.
    double target_norm;
};

struct Solvers {
    /// False if the problem has a fallback and needs it.
    bool (*solve_gram)(const GramProblem&, const Settings&, Solution&, Workspace&);
    void (*solve_data)(const DataProblem&, const Settings&, Solution&, Workspace&);

    /// Whether H + diag(margins) is positive definite, by Cholesky's method.
    bool (*is_definite)(Tile gram, const double* margins, Workspace&);

    /// Marks each column of A that the others explain to within the noise.
    ///
    /// This alone decides what a fit reports as unidentified. The tests on Gram matrices only
    /// choose a path: they have half the digits, so they can show full rank but not its absence.
    void (*find_dependent)(const DataProblem&, bool* dependent, Workspace&);

    /// For many variables, and settings without constraints. False if in doubt, and then the
    /// solution is untouched.
    bool (*solve_by_blocks)(const GramProblem&, const Settings&, Solution&, Workspace&);

    /// For few ungrouped rows, and any settings. Also finds the value. False as solve_by_blocks,
    /// and for invalid data.
    bool (*solve_by_dual)(const Rows&, const Settings&, Solution&, Workspace&);

    /// Flags the variables that are likely not to be 0 at the optimum, under bounds that admit 0,
    /// l1 and l2. False if it cannot tell, or if there are more than `most_in_use`.
    bool (*guess_support)(const MeasuredRows&, const Settings&, Index most_in_use, bool* is_likely,
                          Workspace&);

    /// Adds A' residuals to the padded `slopes`, and the columns' weighted squares to `squares`.
    /// The weights and the squares may be null. `scratch` is at least as wide as A.
    void (*add_slopes)(Matrix a, const double* residuals, const double* weights, Tile scratch,
                       double* slopes, double* squares);
};

/// For settings with constraints or l1.
struct ConstrainedSolvers {
    /// False if the problem has a fallback and needs it.
    bool (*solve_gram)(const GramProblem&, const Settings&, Solution&, Workspace&);

    /// The objective gains sum((root_l2 x)^2) / 2. `root_l2` is padded, or null for none.
    void (*solve_data)(const DataProblem&, const double* root_l2, const Settings&, Solution&,
                       Workspace&);
};

}  // namespace partialmin::kernels

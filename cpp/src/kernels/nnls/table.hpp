// The kernels that solve small problems with bounds.
#pragma once

#include "base/workspace.hpp"
#include "kernels/linalg/table.hpp"
#include "nnls/problem.hpp"

namespace partialmin::kernels {

/// A squared residual taken from a Gram matrix needs this share of the terms that make it up.
constexpr double least_trusted_residual = 1e-5;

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
};

/// For settings with constraints or l1.
struct ConstrainedSolvers {
    /// False if the problem has a fallback and needs it.
    bool (*solve_gram)(const GramProblem&, const Settings&, Solution&, Workspace&);

    /// The objective gains sum((root_l2 x)^2) / 2. `root_l2` is padded, or null for none.
    void (*solve_data)(const DataProblem&, const double* root_l2, const Settings&, Solution&,
                       Workspace&);
};

/// Problems side by side, one in each lane of a vector: an "entry" is `Batches::lanes` doubles.
struct LaneProblems {
    Index size;
    const double* gram;        ///< The entries of the lower triangle of [A b]'[A b], row by row.
    const Settings* settings;  ///< Without a total.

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

}  // namespace partialmin::kernels

// Least squares with one matrix and many targets.
#pragma once

#include "base/verdict.hpp"
#include "kernels/nnls/table.hpp"
#include "nnls/options.hpp"

namespace partialmin {

/// A copy of A and its weights, with their Gram matrix. Any number of threads may share one.
class PreparedMatrix {
public:
    /// Lives in `memory`. Empty if an entry is not finite or a weight is negative.
    static std::optional<PreparedMatrix> make(Matrix a, Numbers weights, const Settings& settings,
                                              Workspace& memory);

    [[nodiscard]] Matrix matrix() const { return a_.matrix(); }
    [[nodiscard]] Numbers weights() const { return {weights_}; }

    /// Symmetric, with a border of zeros. It has no data if it could not be trusted.
    [[nodiscard]] Tile gram() const { return gram_; }

    /// Fills a row as wide as the Gram matrix with the border for b.
    void find_border(Numbers b, double* border) const;

    /// A copy of the Gram matrix with the penalties, whose border each solve fills. One thread may
    /// use it.
    [[nodiscard]] kernels::GramProblem pose(const Settings& settings, Workspace& memory) const;

    /// As solve_nnls. Costs O(mk) plus the pivots, or O(mk^2) if the problem is ill-conditioned.
    /// The settings may differ from those given to make() only in their start.
    Verdict solve(Numbers b, const Settings& settings, Solution& solution,
                  Workspace& workspace) const;

    /// The same, with what pose() returned.
    Verdict solve(Numbers b, kernels::GramProblem& posed, const Settings& settings,
                  Solution& solution, Workspace& workspace) const;

private:
    PreparedMatrix() = default;

    Tile a_;
    double* weights_ = nullptr;
    Tile gram_;
};

/// A prepared matrix with its options, which starts each solve from the last answer.
class PreparedSolver {
public:
    PreparedSolver(Matrix a, Numbers weights, const SolverOptions& options);

    /// On the constructor's arguments. After an invalid value, nothing else may be called.
    [[nodiscard]] Verdict verdict() const {
        return matrix_ ? Verdict::answered : Verdict::invalid_value;
    }
    [[nodiscard]] Index rows() const { return rows_; }
    [[nodiscard]] Index columns() const { return columns_; }
    [[nodiscard]] Index constraint_count() const { return settings_.constraints.matrix.rows; }

    /// The last answer or the first guess; null if there has been neither.
    [[nodiscard]] const double* start() const { return settings_.start; }

    /// b holds floats. Fails as solve_nnls does, and then changes nothing but `solution`.
    Verdict solve(Numbers b, Solution& solution, Workspace& workspace);

private:
    Workspace memory_;
    Index rows_;
    Index columns_;
    double* last_answer_;
    Settings settings_;
    std::optional<PreparedMatrix> matrix_;
    kernels::GramProblem posed_{};
    kernels::KeptTableau tableau_;
};

}  // namespace partialmin

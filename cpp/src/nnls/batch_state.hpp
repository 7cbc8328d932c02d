// What all the threads that solve a batch share: its problems, and the places for their answers.
#pragma once

#include "nnls/batch.hpp"
#include "nnls/prepared.hpp"

namespace partialmin {

struct Batch {
    BatchProblem problem;
    const SolverOptions& options;
    const BatchSolution& solution;
    Settings settings;
    std::optional<PreparedMatrix> shared;  ///< If neither A nor the weights differ by problem.

    [[nodiscard]] Index size() const { return problem.a.first.columns; }
    [[nodiscard]] Index height() const { return problem.a.first.rows; }

    /// Whether any option but the start differs by problem.
    [[nodiscard]] bool has_own_options() const {
        const OwnOptions& own = problem.own;
        return own.lower.data != nullptr || own.upper.data != nullptr || own.total ||
               own.l1.data != nullptr || own.l2.data != nullptr;
    }

    [[nodiscard]] kernels::Rows rows(Index at) const {
        const bool weighted = problem.weights.data != nullptr;
        return {problem.a[at], as_column(problem.targets.row(at), height()),
                weighted ? problem.weights.row(at) : Numbers{}};
    }

    /// Empty if the problem's own options are unusable.
    [[nodiscard]] std::optional<Settings> settings_of(Index at, Workspace& workspace) const;

    /// The status of a problem that has no settings.
    [[nodiscard]] Status fault_in_options(Index at, Workspace& workspace) const;

    /// Points to the problem's rows of the answers.
    [[nodiscard]] Solution place_of(Index at) const;

    /// Stores the rest of what was solved in that place.
    void store(Index at, const Solution& solved) const;

    void store_failure(Index at, Status status) const;
};

}  // namespace partialmin

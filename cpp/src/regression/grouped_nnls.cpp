// The best intercept of a group is its mean of p - Z coef, which leaves a small problem on the
// centred Z and p.
#include "regression/grouped_nnls.hpp"

#include <cmath>

#include "base/values.hpp"
#include "linalg/row_sums.hpp"
#include "nnls/gram_path.hpp"
#include "nnls/qr_path.hpp"

namespace partialmin {
namespace {

class GroupedFit {
public:
    GroupedFit(Matrix z, Matrix p, const WeightedGroups& groups, Numbers weights,
               const Settings& settings, Workspace& workspace)
        : groups_(groups),
          rows_{z, p, weights, groups.partition->codes(), groups.count()},
          scan_(z, PartialCentres::affordable_parts(*groups.partition, RowScan::parts_for_rows(z)),
                workspace),
          size_(z.columns),
          settings_(settings),
          workspace_(workspace) {}

    Verdict solve(GroupedSolution& solution) {
        active_kernels().scans->to_doubles(groups_.totals, groups_.count(), solution.group_weights);
        std::fill_n(solution.unidentified, size_, false);
        if (solution.summary != nullptr) std::fill_n(solution.summary->squares, size_ + 1, NAN);
        const Verdict verdict = try_gram(solution) ? Verdict::answered : fall_back(solution);
        if (verdict != Verdict::answered) return verdict;
        if (groups_.rescaled) restore_group_weights(solution.group_weights);
        tidy_dual(settings_, size_, solution.slopes);
        const bool finite = active_kernels().row_passes->find_intercepts(rows_, solution.slopes.x,
                                                                         solution.intercepts);
        return finite ? Verdict::answered : Verdict::out_of_range;
    }

private:
    bool try_gram(GroupedSolution& solution) {
        if (groups_.rescaled || rows_.a.rows <= size_) return false;
        const CentredGram scatter = find_centred_gram(rows_, groups_, scan_, workspace_);
        const auto [gram, squares, has_centres] = scatter;
        has_centres_ = has_centres;
        if (has_centres && solution.summary != nullptr) report(rows_, scatter, *solution.summary);
        return has_centres_ &&
               std::all_of(squares, squares + size_ + 1,
                           [](double square) { return kernels::is_safe_square(square); }) &&
               is_clearly_identified(gram, squares, solution.group_weights) &&
               solve_by_gram(rows_, scan_, gram, squares, settings_, solution.slopes, workspace_);
    }

    /// Whether every combination of columns stands well clear of the rounding both of the Gram
    /// matrix and of the raw values.
    bool is_clearly_identified(Tile gram, const double* squares, const double* group_weights) {
        auto* margins = workspace_.zeros<double>(padded(size_));
        active_kernels().row_passes->add_squared_shifts(rows_, group_weights, margins);
        const double raw_noise =
            100 * (rows_.a.dtype == Dtype::float32 ? float32_epsilon : epsilon);
        for (Index j = 0; j < size_; ++j) {
            margins[j] = -(1e-8 * squares[j] + raw_noise * raw_noise * margins[j]);
        }
        return active_kernels().solvers->is_definite(gram, margins, workspace_);
    }

    Verdict fall_back(GroupedSolution& solution) {
        if (!has_centres_) {
            rows_.a_centres = find_centres(rows_.a, groups_, workspace_);
            rows_.b_centres = find_centres(rows_.b, groups_, workspace_);
        }
        return solve_by_qr(rows_, scan_, settings_, solution.slopes, {solution.unidentified},
                           workspace_);
    }

    void restore_group_weights(double* group_weights) const {
        for (Index group = 0; group < groups_.count(); ++group) {
            if (groups_.shift_rows[group] < 0) continue;
            group_weights[group] *= number_at(rows_.weights, groups_.shift_rows[group]);
        }
    }

    const WeightedGroups& groups_;
    kernels::Rows rows_;
    RowScan scan_;
    Index size_;
    const Settings& settings_;
    Workspace& workspace_;
    bool has_centres_ = false;
};

}  // namespace

Verdict solve_grouped_nnls(Matrix z, Matrix p, const Partition& partition, Numbers weights,
                           const SolverOptions& options, GroupedSolution& solution,
                           Workspace& workspace) {
    const std::optional<Settings> settings = read_options(options, z.columns, workspace);
    const std::optional<WeightedGroups> groups =
        WeightedGroups::make(partition, weights, workspace);
    if (!settings || !groups || options.total) return Verdict::invalid_value;
    return GroupedFit(z, p, *groups, weights, *settings, workspace).solve(solution);
}

}  // namespace partialmin

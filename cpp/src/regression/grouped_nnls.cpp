// The best intercept of a group is its mean of p - Z coef, which leaves a small problem on the
// centred Z and p.
#include "regression/grouped_nnls.hpp"

#include <cmath>

#include "base/values.hpp"
#include "linalg/common_shift.hpp"
#include "nnls/gram_path.hpp"
#include "nnls/qr_path.hpp"

namespace partialmin {
namespace {

class GroupedFit {
public:
    /// The rows have codes, but no centres yet.
    GroupedFit(const kernels::Rows& rows, const Settings& settings, GroupedSolution& solution,
               Workspace& workspace)
        : rows_(rows),
          scan_(rows.a,
                PartialCentres::affordable_parts(rows.a.rows, rows.groups,
                                                 RowScan::parts_for_rows(rows.a)),
                workspace),
          size_(rows.a.columns),
          settings_(settings),
          solution_(solution),
          workspace_(workspace) {
        std::fill_n(solution.unidentified, size_, false);
    }

    bool solve_about_common_shift() {
        const std::optional<CentredGram> scatter =
            try_common_shift(rows_, scan_, solution_.group_weights, workspace_);
        if (!scatter) return false;
        count_singletons_in_tallies();
        return solve_gram(*scatter) && finish();
    }

    Verdict solve_carefully(const WeightedGroups& groups) {
        if (solution_.summary != nullptr) std::fill_n(solution_.summary->squares, size_ + 1, NAN);
        bool has_centres = false;
        if (!groups.rescaled && rows_.a.rows > size_) {
            const CentredGram scatter =
                find_centred_gram(rows_, groups, scan_, solution_.group_weights, workspace_);
            // A sum that is not finite spoils the diagonal.
            has_centres = all_finite(
                {scatter.matrix.data, Dtype::float64, scatter.matrix.stride + 1}, size_ + 1);
            if (has_centres) count_singletons_in_tallies();
            if (has_centres && solve_gram(scatter))
                return finish() ? Verdict::answered : Verdict::out_of_range;
        }
        if (!has_centres) {
            count_singletons_in_rows();
            set_centres(rows_, groups, workspace_);
            active_kernels().scans->to_doubles(groups.totals, rows_.groups,
                                               solution_.group_weights);
        }
        const Verdict verdict = solve_by_qr(rows_, scan_, settings_, solution_.slopes,
                                            {solution_.unidentified}, workspace_);
        if (verdict != Verdict::answered) return verdict;
        if (!finish()) return Verdict::out_of_range;
        if (groups.rescaled) restore_group_weights(groups);
        return Verdict::answered;
    }

    /// Each group's number of rows, after a solve from a Gram matrix.
    [[nodiscard]] auto row_counts() const {
        return [tallies = rows_.b_centres, last = tally_size(rows_.weights) - 1](Index group) {
            return tallies.offset(group)[last];
        };
    }

private:
    void count_singletons_in_tallies() {
        const auto rows_in = row_counts();
        Index count = 0;
        for (Index group = 0; group < rows_.groups; ++group) {
            count += static_cast<Index>(rows_in(group)) == 1 ? 1 : 0;
        }
        solution_.singletons = count;
    }

    void count_singletons_in_rows() {
        auto* sizes = workspace_.zeros<Index>(rows_.groups);
        for (Index row = 0; row < rows_.a.rows; ++row) {
            sizes[rows_.codes[row]] += !rows_.weights || number_at(rows_.weights, row) > 0 ? 1 : 0;
        }
        solution_.singletons = std::count(sizes, sizes + rows_.groups, 1);
    }

    bool solve_gram(const CentredGram& scatter) {
        const auto [gram, squares] = scatter;
        if (solution_.summary != nullptr) report(rows_, scatter, *solution_.summary);
        return std::all_of(squares, squares + size_ + 1,
                           [](double square) { return kernels::is_safe_square(square); }) &&
               is_clearly_identified(gram, squares) &&
               solve_by_gram(rows_, scan_, gram, squares, settings_, solution_.slopes, workspace_);
    }

    /// Whether every combination of columns stands well clear of the rounding both of the Gram
    /// matrix and of the raw values.
    bool is_clearly_identified(Tile gram, const double* squares) {
        auto* margins = workspace_.zeros<double>(padded(size_));
        active_kernels().row_passes->add_squared_shifts(rows_, solution_.group_weights, margins);
        const double raw_noise =
            100 * (rows_.a.dtype == Dtype::float32 ? float32_epsilon : epsilon);
        for (Index j = 0; j < size_; ++j) {
            margins[j] = -(1e-8 * squares[j] + raw_noise * raw_noise * margins[j]);
        }
        return active_kernels().solvers->is_definite(gram, margins, workspace_);
    }

    /// False if an intercept overflows.
    bool finish() {
        if (solution_.slopes.status == Status::infeasible) {
            std::fill_n(solution_.intercepts, rows_.groups, NAN);
            return true;
        }
        tidy_dual(settings_, size_, solution_.slopes);
        return active_kernels().row_passes->find_intercepts(
            rows_, solution_.group_weights, solution_.slopes.x, solution_.intercepts);
    }

    void restore_group_weights(const WeightedGroups& groups) const {
        for (Index group = 0; group < groups.count(); ++group) {
            if (groups.shift_rows[group] < 0) continue;
            solution_.group_weights[group] *= number_at(rows_.weights, groups.shift_rows[group]);
        }
    }

    kernels::Rows rows_;
    RowScan scan_;
    Index size_;
    const Settings& settings_;
    GroupedSolution& solution_;
    Workspace& workspace_;
};

/// Closes the gaps that absent labels have left in the solution.
template <class Label>
void keep_labels_met(const GroupedFit& fit, const LabelRange range, GroupedSolution& solution,
                     LabelsMet& met) {
    const auto rows_in = fit.row_counts();
    auto* labels = static_cast<Label*>(met.labels);
    Index count = 0;
    for (Index code = 0; code < range.size(); ++code) {
        if (rows_in(code) == 0) continue;
        labels[count] = static_cast<Label>(range.label_of(code));
        if (count < code) {
            solution.intercepts[count] = solution.intercepts[code];
            solution.group_weights[count] = solution.group_weights[code];
        }
        ++count;
    }
    met.count = count;
}

}  // namespace

Verdict solve_grouped_nnls(Matrix z, Matrix p, const Partition& partition, Numbers weights,
                           const SolverOptions& options, GroupedSolution& solution,
                           Workspace& workspace, bool was_tried) {
    const std::optional<Settings> settings = read_options(options, z.columns, workspace);
    if (!settings) return Verdict::invalid_value;
    GroupedFit fit({z, p, weights, partition.codes(), partition.groups()}, *settings, solution,
                   workspace);
    if (const Workspace::Scope scope(workspace); !was_tried && fit.solve_about_common_shift()) {
        return Verdict::answered;
    }
    const std::optional<WeightedGroups> groups =
        WeightedGroups::make(partition, weights, workspace);
    return groups ? fit.solve_carefully(*groups) : Verdict::invalid_value;
}

bool suits_labels(Matrix z, const LabelRange& range) {
    const int wanted = RowScan::parts_for_rows(z);
    return PartialCentres::affordable_parts(z.rows, range.size(), wanted) == wanted;
}

bool try_grouped_nnls(Matrix z, Matrix p, const LabelRange& range, Numbers weights,
                      const SolverOptions& options, GroupedSolution& solution, LabelsMet& met,
                      Workspace& workspace) {
    const std::optional<Settings> settings = read_options(options, z.columns, workspace);
    if (!settings) return false;
    GroupedFit fit({z, p, weights, range.codes(workspace), range.size()}, *settings, solution,
                   workspace);
    if (!fit.solve_about_common_shift()) return false;
    met.dtype == Dtype::int32 ? keep_labels_met<std::int32_t>(fit, range, solution, met)
                              : keep_labels_met<std::int64_t>(fit, range, solution, met);
    return true;
}

}  // namespace partialmin

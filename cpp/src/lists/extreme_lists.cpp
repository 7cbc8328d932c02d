#include "lists/extreme_lists.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "base/values.hpp"
#include "kernels/lists/table.hpp"
#include "lists/evaluation.hpp"

namespace partialmin {
namespace {

constexpr double widest_double = 1e145;

/// Values are judged in stretches of so many, and one by one only in a stretch that fails.
constexpr Index judged_together = 2048;

/// Judges a problem's labels, exposures and weights.
class RangeCheck {
public:
    RangeCheck(const SegmentProblem& problem, double widest) : problem_(problem), widest_(widest) {}

    [[nodiscard]] bool passes_rows(Range rows) const {
        const Numbers labels = problem_.labels.skip(rows.begin);
        const Numbers exposure = problem_.exposure.skip(rows.begin);
        if (labels && !scans_.all_within(labels, rows.size(), 0, widest_)) return false;
        // The first test is the quicker, and the second allows for exposures of 0.
        return !exposure || scans_.all_within(exposure, rows.size(), 1 / widest_, widest_) ||
               scans_.exposures_within(exposure, labels, rows.size(), 1 / widest_, widest_);
    }

    [[nodiscard]] bool passes_lists(Range lists) const {
        return !problem_.list_weights ||
               scans_.all_within(problem_.list_weights.skip(lists.begin), lists.size(), 0, widest_);
    }

    /// Requires valid values.
    [[nodiscard]] bool passes_row(Index row) const {
        const double exposure = problem_.exposure ? number_at(problem_.exposure, row) : 0;
        return (!problem_.labels || number_at(problem_.labels, row) <= widest_) &&
               exposure <= widest_ && (exposure == 0 || exposure >= 1 / widest_);
    }

private:
    const SegmentProblem& problem_;
    const kernels::Scans& scans_ = *active_kernels().scans;
    double widest_;
};

Range judged_stretch(Index at, Index count) {
    return {at * judged_together, std::min((at + 1) * judged_together, count)};
}

Index judged_stretches(Index count) {
    return (count + judged_together - 1) / judged_together;
}

}  // namespace

std::optional<std::span<const Index>> find_extreme_lists(const SegmentProblem& problem,
                                                         const Lists& lists, Workspace& workspace) {
    const double widest = problem.scores.dtype == Dtype::float32 ? 1e15 : widest_double;
    const std::span<const Index> none;
    if (problem.checked_bound <= widest || !(problem.labels || problem.exposure)) return none;

    const RangeCheck check(problem, widest);
    const Index stretches = judged_stretches(lists.rows);
    bool* passed = workspace.take<bool>(stretches);
    const int parts = parts_for(lists.rows / (problem.exposure ? 2 : 4));
    parallel_for(parts, [&](int part) {
        const Range own = share(stretches, part, parts);
        for (Index at = own.begin; at < own.end; ++at) {
            passed[at] = check.passes_rows(judged_stretch(at, lists.rows));
        }
    });
    const bool weights_pass = check.passes_lists({0, lists.count});
    if (weights_pass && std::all_of(passed, passed + stretches, std::identity{})) return none;

    if (!weights_pass && !all_non_negative(problem.list_weights, lists.count)) return {};
    bool* is_extreme = workspace.zeros<bool>(lists.count);
    for (Index at = 0; !weights_pass && at < judged_stretches(lists.count); ++at) {
        const Range own = judged_stretch(at, lists.count);
        for (Index list = check.passes_lists(own) ? own.end : own.begin; list < own.end; ++list) {
            is_extreme[list] = number_at(problem.list_weights, list) > widest;
        }
    }
    for (Index at = 0; at < stretches; ++at) {
        if (passed[at]) continue;
        const Range own = judged_stretch(at, lists.rows);
        const Numbers labels = problem.labels.skip(own.begin);
        if (!items_are_valid(labels, problem.exposure.skip(own.begin), own.size())) return {};
        for (Index row = own.begin; row < own.end; ++row) {
            if (!check.passes_row(row)) is_extreme[lists.list_of(row)] = true;
        }
    }
    auto* found = workspace.take<Index>(lists.count);
    Index count = 0;
    for (Index list = 0; list < lists.count; ++list) {
        if (is_extreme[list]) found[count++] = list;
    }
    return std::span<const Index>(found, count);
}

ExtremeLists::ExtremeLists(const SegmentProblem& problem, const Lists& lists,
                           std::span<const Index> chosen, Workspace& workspace)
    : chosen_(chosen) {
    collect_rows(lists, workspace);
    const Index count = std::ssize(chosen);
    const auto gather = [&](Numbers numbers) {
        double* values = numbers ? workspace.take<double>(offsets_[count]) : nullptr;
        if (numbers) active_kernels().scans->gather(numbers, rows_, offsets_[count], values);
        return values;
    };
    per_item_ = gather(problem.scores);
    per_list_ = workspace.take<double>(count);
    double* labels = gather(problem.labels);
    const double* exposure = gather(problem.exposure);
    auto* taken = workspace.take<Restatement>(count);
    for (Index at = 0; at < count; ++at) taken[at] = restate(at, labels, exposure);

    SegmentProblem restated;
    restated.op = problem.op == SegmentOp::optimal_u ? SegmentOp::logsumexp : problem.op;
    restated.scores = {per_item_};
    restated.labels = {labels};
    restated.direction = {gather(problem.direction)};
    restated.per_item = problem.per_item != nullptr ? per_item_ : nullptr;
    restated.per_list = per_list_;
    active_kernels().segments->in_order(restated, offsets_, 0, count);
    for (Index at = 0; at < count; ++at) restore(problem, at, taken[at]);
}

void ExtremeLists::collect_rows(const Lists& lists, Workspace& workspace) {
    const Index count = std::ssize(chosen_);
    offsets_ = workspace.zeros<Index>(count + 1);
    if (lists.offsets != nullptr) {
        for (Index at = 0; at < count; ++at) {
            const Index* bounds = lists.offsets + chosen_[at];
            offsets_[at + 1] = offsets_[at] + bounds[1] - bounds[0];
        }
        rows_ = workspace.take<Index>(offsets_[count]);
        for (Index at = 0; at < count; ++at) {
            std::iota(rows_ + offsets_[at], rows_ + offsets_[at + 1], lists.offsets[chosen_[at]]);
        }
        return;
    }
    auto* cursors = workspace.take<Index>(lists.count);
    bool* is_chosen = workspace.zeros<bool>(lists.count);
    for (Index at = 0; at < count; ++at) {
        is_chosen[chosen_[at]] = true;
        cursors[chosen_[at]] = offsets_[at];
        offsets_[at + 1] = offsets_[at] + lists.sizes[chosen_[at]];
    }
    rows_ = workspace.take<Index>(offsets_[count]);
    for (Index row = 0; row < lists.rows; ++row) {
        if (is_chosen[lists.codes[row]]) rows_[cursors[lists.codes[row]]++] = row;
    }
}

ExtremeLists::Restatement ExtremeLists::restate(Index at, double* labels, const double* exposure) {
    const Range own{offsets_[at], offsets_[at + 1]};
    double* scores = per_item_;
    Restatement taken{-std::numeric_limits<double>::max(), 0, 0};
    for (Index i = own.begin; i < own.end; ++i) {
        if (exposure != nullptr && exposure[i] == 0) scores[i] = -HUGE_VAL;
        taken.peak = std::max(taken.peak, scores[i]);
        if (labels != nullptr && labels[i] > widest_double) taken.label_exponent = 600;
    }
    const double label_scale = std::ldexp(1.0, -taken.label_exponent);
    for (Index i = own.begin; i < own.end; ++i) {
        // The peak goes first, since large scores would swallow the digits of log(e).
        const double log_exposure = exposure != nullptr ? std::log(exposure[i]) : 0;
        scores[i] = (scores[i] == taken.peak ? 0 : scores[i] - taken.peak) + log_exposure;
        if (labels == nullptr || labels[i] == 0) continue;
        labels[i] *= label_scale;
        taken.exposure_reward += labels[i] * log_exposure;
    }
    return taken;
}

void ExtremeLists::restore(const SegmentProblem& problem, Index at, Restatement taken) {
    double& value = per_list_[at];
    if (problem.op == SegmentOp::optimal_u) {
        value = value == -HUGE_VAL ? 0 : -taken.peak - value;
        return;
    }
    const double weight = problem.list_weights ? number_at(problem.list_weights, chosen_[at]) : 1;
    int exponent = 0;
    const double fraction = problem.scale * std::frexp(weight, &exponent);
    const auto weigh = [&](double result) {
        return weight == 0 ? 0 : std::ldexp(fraction * result, exponent + taken.label_exponent);
    };
    value = weigh(value + taken.exposure_reward);
    for (Index i = offsets_[at]; i < offsets_[at + 1]; ++i) per_item_[i] = weigh(per_item_[i]);
}

template <class T>
double ExtremeLists::correct(T* per_item, T* per_list, Index lists) const {
    const Index count = std::ssize(chosen_);
    for (const Index list : chosen_) per_list[list] = 0;
    // Several sums, so that no addition waits for the one before.
    std::array<double, 8> sums{std::accumulate(per_list_, per_list_ + count, 0.0)};
    Index list = 0;
    for (; list + 8 <= lists; list += 8) {
        for (int lane = 0; lane < 8; ++lane) sums[lane] += per_list[list + lane];
    }
    for (; list < lists; ++list) sums[0] += per_list[list];

    for (Index at = 0; at < count; ++at) per_list[chosen_[at]] = static_cast<T>(per_list_[at]);
    for (Index i = 0; per_item != nullptr && i < offsets_[count]; ++i) {
        per_item[rows_[i]] = static_cast<T>(per_item_[i]);
    }
    return std::accumulate(sums.begin(), sums.end(), 0.0);
}

double ExtremeLists::correct(const SegmentProblem& problem, Index lists) const {
    const auto as = [&]<class T>(T) {
        return correct(static_cast<T*>(problem.per_item), static_cast<T*>(problem.per_list), lists);
    };
    return problem.scores.dtype == Dtype::float32 ? as(float{}) : as(double{});
}

}  // namespace partialmin

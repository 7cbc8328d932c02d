// Brings each list's scores into the order of its labels, and hands them to the rule's model.
//
// All the work is in doubles. Scores are fetched and exponentiated for many lists at once, and only
// a list with a score beyond `moderate` pays for shifts, or for the search for NaN and infinity.
#include "kernels/lists/ranked_table.hpp"
#include "kernels/lists/stages.hpp"
#include "kernels/lists/subsets.hpp"

namespace partialmin::kernels {
namespace {

constexpr Index block = 512;
constexpr double moderate = 40;
constexpr double not_a_number = __builtin_nan("");

bool are_moderate(const double* scores, Index count) {
    Index outside = 0;
    for (Index at = 0; at < count; ++at) outside += abs(scores[at]) <= moderate ? 0 : 1;
    return outside == 0;
}

/// Brings infinite scores within what RankedList allows. Returns what they add to the loss.
double tame(double* scores, Index unranked, Index size) {
    double penalty = 0;
    for (Index at = 0; at < size; ++at) {
        if (__builtin_isnan(scores[at]) != 0) return not_a_number;
        scores[at] = min(scores[at], largest<double>);
        if (at >= unranked && scores[at] == -infinity<double>) {
            scores[at] = -largest<double>;
            penalty = infinity<double>;
        }
    }
    return penalty;
}

/// Returns the loss if that is asked for. Products go straight to the problem's result.
template <class Model>
double answer(const RankedProblem& problem, const Model& model, double* per_item) {
    if (problem.op == RankedOp::loss) return model.loss(per_item);
    if (problem.op == RankedOp::hessian_diagonal) {
        model.diagonal(per_item);
        return 0;
    }
    auto* products = static_cast<double*>(problem.per_item);
    for_each_piece(problem.width, [&]<int N>(Index column) {
        model.multiply(Columns<N>{problem.vectors + column, products + column, problem.width});
    });
    return 0;
}

/// Gives the loss and every item's result one value.
double fill(const RankedProblem& problem, const RankedList& list, double value, double* per_item) {
    for (Index at = 0; at < list.size; ++at) per_item[at] = value;
    if (problem.op != RankedOp::hessian_product) return value;
    for (Index at = 0; at < list.size; ++at) {
        double* row = static_cast<double*>(problem.per_item) + list.rows[at] * problem.width;
        for (Index column = 0; column < problem.width; ++column) row[column] = value;
    }
    return value;
}

/// Returns the weighted loss. `scores` are the list's own.
double evaluate_list(const RankedProblem& problem, RankedList list, double* scores,
                     double* per_item, Workspace& workspace) {
    while (list.unranked < list.size && list.opens[list.unranked] == 0) ++list.unranked;
    if (list.unranked == list.size || list.weight == 0) return fill(problem, list, 0, per_item);
    double loss = list.terms == nullptr ? tame(scores, list.unranked, list.size) : 0;
    if (__builtin_isnan(loss) != 0) return fill(problem, list, not_a_number, per_item);

    const Workspace::Scope scope(workspace);
    if (problem.rule == Rule::exact) {
        loss += answer(problem, Subsets(list, workspace), per_item);
    } else {
        Stages stages(list, problem.rule == Rule::efron, workspace);
        if (problem.op != RankedOp::loss) stages.find_curvature();
        loss += answer(problem, stages, per_item);
    }
    if (list.weight != 1 && problem.op != RankedOp::hessian_product) {
        for (Index at = 0; at < list.size; ++at) per_item[at] *= list.weight;
    }
    return list.weight * loss;
}

void evaluate_block(const RankedProblem& problem, Index first, Index last, Workspace& workspace) {
    const Index start = problem.offsets[first];
    const Index count = problem.offsets[last] - start;
    const Index* rows = problem.order + start;
    const Workspace::Scope scope(workspace);
    auto* scores = workspace.take<double>(count);
    auto* terms = workspace.take<double>(count + step);
    auto* per_item = workspace.take<double>(count);
    with_float_type(problem.dtype, [&]<class T>(T) {
        const T* from = static_cast<const T*>(problem.scores);
        for (Index at = 0; at < count; ++at) scores[at] = from[rows[at]];
    });
    const bool all_moderate = are_moderate(scores, count);
    const bool needs_terms = problem.rule != Rule::exact;
    if (all_moderate && needs_terms) exponentiate(scores, count, terms);

    for (Index index = first; index < last; ++index) {
        const Index at = problem.offsets[index] - start;
        const Index size = problem.offsets[index + 1] - problem.offsets[index];
        const bool has_terms = needs_terms && (all_moderate || are_moderate(scores + at, size));
        if (has_terms && !all_moderate) exponentiate(scores + at, size, terms + at);
        const RankedList list{.size = size,
                              .unranked = 0,
                              .opens = problem.opens + start + at,
                              .rows = rows + at,
                              .scores = scores + at,
                              .terms = has_terms ? terms + at : nullptr,
                              .weight = problem.weights != nullptr ? problem.weights[index] : 1};
        const double loss = evaluate_list(problem, list, scores + at, per_item + at, workspace);
        if (problem.op == RankedOp::loss) problem.losses[index] = loss;
    }
    if (problem.op == RankedOp::hessian_product) return;
    with_float_type(problem.dtype, [&]<class T>(T) {
        T* to = static_cast<T*>(problem.per_item);
        for (Index at = 0; at < count; ++at) to[rows[at]] = static_cast<T>(per_item[at]);
    });
}

void evaluate(const RankedProblem& problem, Index first, Index last, Workspace& workspace) {
    while (first < last) {
        Index end = first + 1;
        while (end < last && problem.offsets[end + 1] - problem.offsets[first] <= block) ++end;
        evaluate_block(problem, first, end, workspace);
        first = end;
    }
}

}  // namespace

constinit const Ranked PARTIALMIN_ISA::ranked = {sort_by_label, evaluate};

}  // namespace partialmin::kernels

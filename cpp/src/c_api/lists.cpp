// Segments and ranking losses.

#include <limits>

#include "c_api/call.hpp"
#include "c_api/handles.hpp"
#include "lists/flattened.hpp"
#include "lists/segments.hpp"

using namespace partialmin;
using namespace partialmin::c_api;

namespace {

constexpr const char* scores_rule =
    "the scores must be a vector of floats, one per row of the groups";
constexpr const char* labels_rule = "the labels must have one entry per score";
constexpr const char* exposure_rule = "the exposure must have one entry per score";
constexpr const char* list_weights_rule = "the list weights must have one entry per list";
constexpr const char* out_rule =
    "an output must have the type of the scores, and an entry per item or per list";

pm_status run(SegmentOp op, const pm_items* given, const pm_groups* groups,
              const pm_array* direction, double* loss, const pm_array* out,
              pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const pm_items& items = present(given);
        const Partition& lists = present(groups).partition;
        SegmentProblem problem;
        problem.op = op;
        problem.scores = call.float_vector(items.scores, lists.rows(), scores_rule);
        if (op >= SegmentOp::loss)
            problem.labels = call.vector(items.labels, lists.rows(), labels_rule);
        problem.exposure = call.optional_vector(items.exposure, lists.rows(), exposure_rule);
        problem.list_weights =
            call.optional_vector(items.list_weights, lists.groups(), list_weights_rule);
        if (op == SegmentOp::hessian_product) {
            problem.direction =
                call.vector(direction, lists.rows(), "the vector must have one entry per score");
        }
        const bool per_item = op != SegmentOp::logsumexp && op != SegmentOp::optimal_u;
        (per_item ? problem.per_item : problem.per_list) =
            call.output(out, problem.scores.dtype, per_item ? lists.rows() : lists.groups(), 1,
                        per_item, out_rule)
                .data;
        const auto [verdict, sum] = evaluate_segments(problem, Lists::of(lists), call.workspace());
        require(verdict,
                "labels, exposures and list weights must be finite and non-negative, and a "
                "positive may not have exposure 0");
        if (loss != nullptr) *loss = sum;
        return PM_OK;
    });
}

pm_status run_on_scores(SegmentOp op, const pm_array* scores, const pm_groups* groups,
                        const pm_array* exposure, const pm_array* out, pm_workspace* workspace) {
    const pm_items items{scores, nullptr, exposure, nullptr};
    return run(op, &items, groups, nullptr, nullptr, out, workspace);
}

}  // namespace

pm_status pm_segment_logsumexp(const pm_array* x, const pm_groups* groups, const pm_array* out,
                               pm_workspace* workspace) {
    return run_on_scores(SegmentOp::logsumexp, x, groups, nullptr, out, workspace);
}

pm_status pm_segment_softmax(const pm_array* x, const pm_groups* groups, const pm_array* out,
                             pm_workspace* workspace) {
    return run_on_scores(SegmentOp::softmax, x, groups, nullptr, out, workspace);
}

pm_status pm_segment_log_softmax(const pm_array* x, const pm_groups* groups, const pm_array* out,
                                 pm_workspace* workspace) {
    return run_on_scores(SegmentOp::log_softmax, x, groups, nullptr, out, workspace);
}

pm_status pm_optimal_u(const pm_array* scores, const pm_groups* groups, const pm_array* exposure,
                       const pm_array* out, pm_workspace* workspace) {
    return run_on_scores(SegmentOp::optimal_u, scores, groups, exposure, out, workspace);
}

pm_status pm_listwise_loss(const pm_items* items, const pm_groups* groups, double* loss,
                           const pm_array* grad, pm_workspace* workspace) {
    return run(SegmentOp::loss, items, groups, nullptr, loss, grad, workspace);
}

pm_status pm_listwise_hessian_diagonal(const pm_items* items, const pm_groups* groups,
                                       const pm_array* out, pm_workspace* workspace) {
    return run(SegmentOp::hessian_diagonal, items, groups, nullptr, nullptr, out, workspace);
}

pm_status pm_listwise_hvp(const pm_items* items, const pm_groups* groups, const pm_array* vector,
                          const pm_array* out, pm_workspace* workspace) {
    return run(SegmentOp::hessian_product, items, groups, vector, nullptr, out, workspace);
}

pm_status pm_flattened_loss(const pm_items* items, const pm_flattening* flattening, double* loss,
                            const pm_array* grad, const pm_array* grad_u, pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        FlattenedProblem problem;
        const Index rows = problem.rows = present(present(items).scores).rows;
        const Index lists = problem.lists = present(present(flattening).u).rows;
        const char* ids_rule =
            "list_id must be contiguous int32 or int64, with one entry per score";
        const char* lists_rule = "u, sizes and totals must be vectors of one length";
        problem.scores =
            call.float_vector(items->scores, rows, "the scores must be a vector of floats");
        problem.labels = call.vector(items->labels, rows, labels_rule);
        problem.exposure = call.optional_vector(items->exposure, rows, exposure_rule);
        problem.list_weights = call.optional_vector(items->list_weights, lists, list_weights_rule);
        problem.list_id = call.vector(flattening->list_id, rows, ids_rule);
        require(problem.list_id.stride == 1 && problem.list_id.are_ids(), ids_rule);
        problem.u = call.vector(flattening->u, lists, lists_rule);
        problem.sizes = call.optional_vector(flattening->sizes, lists, lists_rule);
        problem.totals = call.optional_vector(flattening->totals, lists, lists_rule);
        problem.linear_above = flattening->linear_above != nullptr
                                   ? *flattening->linear_above
                                   : std::numeric_limits<double>::infinity();
        problem.sparse = flattening->sparse != 0;
        const Dtype dtype = problem.scores.dtype;
        problem.grad = call.output(grad, dtype, rows, 1, true, out_rule).data;
        problem.grad_u =
            call.output(grad_u, dtype, problem.sparse ? rows : lists, 1, false, out_rule).data;
        const auto [verdict, sum] = evaluate_flattened(problem, call.workspace());
        require(verdict,
                "each list_id must index u, sizes must be positive, a positive may not have "
                "exposure 0, and no other number but scores and u may be negative or infinite");
        if (loss != nullptr) *loss = sum;
        return PM_OK;
    });
}

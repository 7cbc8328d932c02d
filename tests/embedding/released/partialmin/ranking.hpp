// Functions on ragged lists. Outputs have the float type of the scores, and one that has an entry
// per item may be the scores themselves.
#pragma once

#include <optional>

#include "partialmin/base.hpp"

namespace partialmin {
inline namespace v1 {

/// One per list; -inf for an empty one.
inline void segment_logsumexp(Input x, const Groups& lists, Output out,
                              Workspace* workspace = nullptr) {
    detail::check(pm_segment_logsumexp(x.get(), lists.get(), out.get(), Workspace::get(workspace)));
}

inline void segment_softmax(Input x, const Groups& lists, Output out,
                            Workspace* workspace = nullptr) {
    detail::check(pm_segment_softmax(x.get(), lists.get(), out.get(), Workspace::get(workspace)));
}

inline void segment_log_softmax(Input x, const Groups& lists, Output out,
                                Workspace* workspace = nullptr) {
    detail::check(
        pm_segment_log_softmax(x.get(), lists.get(), out.get(), Workspace::get(workspace)));
}

/// For each list, the u that minimises the flattened loss: -log sum(exposure exp(score)).
inline void optimal_u(Input scores, const Groups& lists, Output out, Input exposure = {},
                      Workspace* workspace = nullptr) {
    detail::check(pm_optimal_u(scores.get(), lists.get(), exposure.get(), out.get(),
                               Workspace::get(workspace)));
}

struct Items {
    Input scores;
    Input labels;
    Input exposure{};
    Input list_weights{};

    [[nodiscard]] pm_items get() const {
        return {scores.get(), labels.get(), exposure.get(), list_weights.get()};
    }
};

/// The sum over the lists of v (Y log sum(e exp(s)) - sum(y s)), with its gradient in the scores.
inline double listwise_loss(const Items& items, const Groups& lists, Output grad,
                            Workspace* workspace = nullptr) {
    const pm_items arrays = items.get();
    double loss = 0;
    detail::check(
        pm_listwise_loss(&arrays, lists.get(), &loss, grad.get(), Workspace::get(workspace)));
    return loss;
}

inline void listwise_hessian_diagonal(const Items& items, const Groups& lists, Output out,
                                      Workspace* workspace = nullptr) {
    const pm_items arrays = items.get();
    detail::check(
        pm_listwise_hessian_diagonal(&arrays, lists.get(), out.get(), Workspace::get(workspace)));
}

/// The Hessian times `vector`.
inline void listwise_hvp(const Items& items, const Groups& lists, Input vector, Output out,
                         Workspace* workspace = nullptr) {
    const pm_items arrays = items.get();
    detail::check(
        pm_listwise_hvp(&arrays, lists.get(), vector.get(), out.get(), Workspace::get(workspace)));
}

/// A mini-batch passes the sizes and label totals of the whole data set's lists.
struct Flattening {
    Input list_id;
    Input u;
    Input sizes{};
    Input totals{};
    std::optional<double> linear_above{};
    bool sparse = false;  ///< Whether grad_u has an entry per row rather than per list.
};

/// The sum over the items of v (Y (e exp(u + s) - (u + 1) / n) - y s), with both gradients.
inline double flattened_loss(const Items& items, const Flattening& lists, Output grad,
                             Output grad_u, Workspace* workspace = nullptr) {
    const pm_items arrays = items.get();
    const pm_flattening flattening{lists.list_id.get(),
                                   lists.u.get(),
                                   lists.sizes.get(),
                                   lists.totals.get(),
                                   lists.linear_above ? &*lists.linear_above : nullptr,
                                   lists.sparse ? 1 : 0};
    double loss = 0;
    detail::check(pm_flattened_loss(&arrays, &flattening, &loss, grad.get(), grad_u.get(),
                                    Workspace::get(workspace)));
    return loss;
}

}  // namespace v1
}  // namespace partialmin

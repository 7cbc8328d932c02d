// Group means. `out` has the float type of `z`. A NaN spoils its own group and column only.
#pragma once

#include "partialmin/base.hpp"

namespace partialmin {
inline namespace v1 {

/// One row per group; 0 for a group without weight.
inline void group_means(Input z, const Groups& groups, Output out, Input weights = {},
                        Workspace* workspace = nullptr) {
    detail::check(
        pm_group_means(z.get(), groups.get(), weights.get(), out.get(), Workspace::get(workspace)));
}

/// Each value's group mean. `out` may be `z`.
inline void project(Input z, const Groups& groups, Output out, Input weights = {},
                    Workspace* workspace = nullptr) {
    detail::check(
        pm_project(z.get(), groups.get(), weights.get(), out.get(), Workspace::get(workspace)));
}

/// Each value less its group mean. `out` may be `z`.
inline void demean(Input z, const Groups& groups, Output out, Input weights = {},
                   Workspace* workspace = nullptr) {
    detail::check(
        pm_demean(z.get(), groups.get(), weights.get(), out.get(), Workspace::get(workspace)));
}

}  // namespace v1
}  // namespace partialmin

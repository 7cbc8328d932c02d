// The options and answers that the solvers of the C API share.
#pragma once

#include "c_api/call.hpp"
#include "nnls/options.hpp"

namespace partialmin::c_api {

inline constexpr const char* matrix_rule = "the matrix must hold floats";
inline constexpr const char* target_rule =
    "the target must be a vector of floats, one per row of the matrix";
inline constexpr const char* data_rule =
    "the data and the answer must be finite, and weights non-negative";

/// An optional vector, in which one entry may stand for all.
Numbers one_or_each(Call& call, const pm_array* array, Index size, const char* message);

/// Refuses options that no problem of `size` variables can use.
SolverOptions take_options(Call& call, const pm_sized_options* given, Index size);

/// `constraints` counts their rows.
pm_status report_stop(const Solution& solution, Index constraints) noexcept;

/// Has the solver write to scratch, so that a refusal leaves the caller's arrays alone.
class Outputs {
public:
    /// `constraints` counts their rows.
    Outputs(Call& call, pm_solution* given, Index size, Index constraints);
    pm_status deliver(const Solution& solution) const;

    Solution scratch;

private:
    pm_solution& given_;
    Index size_;
    Index constraints_;
    Index dual_size_;
    double* x_;
    double* dual_;
};

}  // namespace partialmin::c_api

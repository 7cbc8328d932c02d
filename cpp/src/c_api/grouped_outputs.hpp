// The answer of a grouped fit, from rows in memory or from a stream.
#pragma once

#include "c_api/solvers.hpp"
#include "regression/grouped_nnls.hpp"

namespace partialmin::c_api {

class GroupedOutputs {
public:
    GroupedOutputs(Call& call, pm_solution* given, Index size, const pm_array* intercepts,
                   Index groups, const pm_array* unidentified, Index constraints);
    [[nodiscard]] pm_status deliver() const;

    GroupedSolution scratch{};

private:
    Outputs slopes_;
    Index size_;
    Index groups_;
    double* intercepts_;
    std::uint8_t* unidentified_;
};

}  // namespace partialmin::c_api

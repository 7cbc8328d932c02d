// Dependences among columns that equalities settle, as "sum to zero" does for dummies.
#pragma once

#include "base/workspace.hpp"
#include "kernels/nnls/table.hpp"

namespace partialmin {

/// Clears the flag of each dependent column that the total and the equality rows determine.
/// The settings are in the units of the data.
void clear_settled(const kernels::DataProblem& problem, const Settings& settings,
                   bool* unidentified, Workspace& workspace);

}  // namespace partialmin

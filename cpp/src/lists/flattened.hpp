// The flattened loss. docs/mathematics.md has the formula.
#pragma once

#include <optional>

#include "base/workspace.hpp"
#include "lists/problems.hpp"

namespace partialmin {

/// Fills the problem's outputs and returns the sum of the items' losses. Absent sizes and totals
/// are taken from the rows.
///
/// Empty, with the outputs untouched, if an id is out of range, a row's numbers or those of its
/// list are unusable as above, or an exposure is not a normal number of the scores' type.
/// Time and scratch follow the smaller of the rows and the lists, apart from a dense grad_u.
std::optional<double> evaluate_flattened(FlattenedProblem problem, Workspace& workspace);

}  // namespace partialmin

// The flattened loss. docs/mathematics.md has the formula.
#pragma once

#include "base/workspace.hpp"
#include "lists/evaluation.hpp"
#include "lists/problems.hpp"

namespace partialmin {

/// Fills the problem's outputs and returns the sum of the items' losses. Absent sizes and totals
/// are taken from the rows.
///
/// Invalid values are an id that names no list, a negative `linear_above`, items that fail
/// items_are_valid, and in a list that a row names, a size of 0 or a number other than u that is
/// negative or not finite. Out of range are labels, totals, weights and their products that the
/// scores' type cannot hold. Either way the outputs are untouched.
///
/// Time and scratch follow the smaller of the rows and the lists, apart from a dense grad_u.
Evaluation evaluate_flattened(const FlattenedProblem& problem, Workspace& workspace);

}  // namespace partialmin

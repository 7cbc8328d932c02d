// Functions on lists of scores. docs/mathematics.md has the formulas.
#pragma once

#include "base/workspace.hpp"
#include "lists/evaluation.hpp"
#include "lists/lists.hpp"
#include "lists/problems.hpp"

namespace partialmin {

/// Fills the problem's outputs and returns the sum of the lists' values.
///
/// A label, weight or exposure that is negative or not finite is an invalid value, as is a positive
/// with exposure 0. The outputs are then untouched.
/// Rows in list order need next to no scratch; others need some in proportion to the lists.
Evaluation evaluate_segments(const SegmentProblem& problem, const Lists& lists,
                             Workspace& workspace);

}  // namespace partialmin

// Functions on lists of scores. docs/mathematics.md has the formulas.
#pragma once

#include "base/workspace.hpp"
#include "groups/partition.hpp"
#include "lists/evaluation.hpp"
#include "lists/problems.hpp"

namespace partialmin {

/// Fills the problem's outputs and returns the sum of the lists' values.
///
/// A label, weight or exposure that is negative or not finite is an invalid value, as is a positive
/// with exposure 0. One beyond about 1e+-15 (float32) or 1e+-145 is out of range. Either way the
/// outputs are untouched.
/// Rows in list order need no scratch; others need some in proportion to the lists.
Evaluation evaluate_segments(const SegmentProblem& problem, const Partition& lists,
                             Workspace& workspace);

}  // namespace partialmin

// What the functions on lists return, and the rule that their items must keep.
#pragma once

#include "base/verdict.hpp"
#include "base/views.hpp"

namespace partialmin {

struct Evaluation {
    Verdict verdict;
    double sum = 0;  ///< Only if answered.
};

/// Whether labels and exposures are finite and not negative, and no positive has exposure 0.
/// Either may be absent. It is slow, so it is for rows that have failed a quicker check.
bool items_are_valid(Numbers labels, Numbers exposure, Index rows);

}  // namespace partialmin

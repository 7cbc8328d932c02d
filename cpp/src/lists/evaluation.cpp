#include "lists/evaluation.hpp"

#include "base/values.hpp"

namespace partialmin {

bool items_are_valid(Numbers labels, Numbers exposure, Index rows) {
    if (!all_non_negative(labels, rows) || !all_non_negative(exposure, rows)) return false;
    for (Index row = 0; labels && exposure && row < rows; ++row) {
        if (number_at(exposure, row) == 0 && number_at(labels, row) > 0) return false;
    }
    return true;
}

}  // namespace partialmin

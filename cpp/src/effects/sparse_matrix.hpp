#pragma once

#include <vector>

#include "base/views.hpp"

namespace partialmin {

/// A square matrix by rows. The columns of a row are distinct, and in any order.
struct SparseView {
    Index size;
    const Index* offsets;
    const Code* columns;
    const double* values;
};

struct SparseMatrix {
    std::vector<Index> offsets{0};
    std::vector<Code> columns;
    std::vector<double> values;
};

/// One sparse vector at a time, built by adding to its entries in any order.
class SparseSum {
public:
    explicit SparseSum(Index size) : slots_(size), touched_(size) {}

    void add(Code at, double value) {
        Slot& slot = slots_[at];
        if (!slot.is_touched) {
            slot.is_touched = true;
            touched_[count_++] = at;
        }
        slot.value += value;
    }

    /// Calls visit(position, value) for each entry, and starts a new vector.
    template <class Visitor>
    void drain(const Visitor& visit) {
        for (Index k = 0; k < count_; ++k) {
            visit(touched_[k], slots_[touched_[k]].value);
            slots_[touched_[k]] = {};
        }
        count_ = 0;
    }

private:
    struct Slot {
        double value = 0;
        bool is_touched = false;
    };

    std::vector<Slot> slots_;
    std::vector<Code> touched_;
    Index count_ = 0;
};

}  // namespace partialmin

// Python's RowSums.
#pragma once

#include "bindings.hpp"
#include "linalg/row_sums.hpp"

namespace partialmin::bindings {

/// A RowSummary in new arrays. `size` counts the target.
class RowSumsAnswer {
public:
    RowSumsAnswer(Index size, py::object totals, Index groups)
        : totals_(std::move(totals)),
          shifts_(Array::create(Dtype::float64, groups, size)),
          offsets_(Array::create(Dtype::float64, groups, size)),
          matrix_(Array::create(Dtype::float64, size, size)),
          squares_(Array::create(Dtype::float64, size)),
          summary_{Array::data_of<double>(totals_), Array::data_of<double>(shifts_),
                   Array::data_of<double>(offsets_), Array::data_of<double>(matrix_),
                   Array::data_of<double>(squares_)} {}

    [[nodiscard]] RowSummary& summary() { return summary_; }

    [[nodiscard]] py::object result(bool is_triangle) const {
        return Exchanged<"RowSums">()
            .set<"totals">(totals_)
            .set<"shifts">(summary_.has_one_shift ? py::object(shifts_[py::slice(0, 1, 1)])
                                                  : shifts_)
            .set<"offsets">(offsets_)
            .set<"matrix">(matrix_)
            .set<"squares">(is_triangle ? py::none() : squares_)
            .done();
    }

private:
    py::object totals_;
    py::object shifts_;
    py::object offsets_;
    py::object matrix_;
    py::object squares_;
    RowSummary summary_;
};

}  // namespace partialmin::bindings

// SciPy's LinearConstraint, which Python would take several solves' time to read.
#pragma once

#include <vector>

#include "base/values.hpp"
#include "conversions.hpp"
#include "nnls/options.hpp"

namespace partialmin::bindings {

/// A copy of the rows of one constraint, or of a list of them.
class StackedConstraints {
public:
    /// Empty unless each is a LinearConstraint or Python's LinearRows, with dense arrays that fit.
    std::optional<ConstraintOptions> read(py::handle given, Index size) {
        if (PyList_CheckExact(given.ptr())) {
            for (Index at = 0; at < PyList_GET_SIZE(given.ptr()); ++at) {
                if (!append(item_of(given.ptr(), at), size)) return {};
            }
        } else if (!append(given, size)) {
            return {};
        }
        const Index stride = size + 2;
        const Matrix all{entries_.data(), Dtype::float64, std::ssize(entries_) / stride, stride,
                         stride};
        if (all.rows == 0) return ConstraintOptions{};
        return ConstraintOptions{all.block(0, 0, all.rows, size), all.column(size),
                                 all.column(size + 1)};
    }

private:
    /// Null if there is none.
    template <Name Field>
    static py::object field_of(py::handle object) {
        PyObject* value = PyObject_GetAttr(object.ptr(), interned<Field>());
        if (value == nullptr) PyErr_Clear();
        return py::reinterpret_steal<py::object>(value);
    }

    bool append(py::handle constraint, Index size) {
        const std::string_view type = Py_TYPE(constraint.ptr())->tp_name;
        if (type != "LinearConstraint" && type != "LinearRows") return false;
        const std::array fields = {field_of<"A">(constraint), field_of<"lb">(constraint),
                                   field_of<"ub">(constraint)};
        if (!fields[0] || !fields[1] || !fields[2]) return false;
        const std::optional<Array> matrix = Array::borrow(fields[0]);
        if (!matrix || matrix->is_vector() || matrix->columns() != size) return false;
        const Index rows = matrix->rows();
        const std::optional<Array> lower = Array::borrow_vector(fields[1], rows);
        const std::optional<Array> upper = Array::borrow_vector(fields[2], rows);
        if (!lower || !upper) return false;

        const Index first = std::ssize(entries_);
        entries_.resize(first + rows * (size + 2));
        for (Index i = 0; i < rows; ++i) {
            double* row = entries_.data() + first + i * (size + 2);
            active_kernels().scans->to_doubles(matrix->matrix().row(i), size, row);
            row[size] = number_at(lower->numbers(), i);
            row[size + 1] = number_at(upper->numbers(), i);
        }
        return true;
    }

    std::vector<double> entries_;  ///< Each row, followed by its two limits.
};

}  // namespace partialmin::bindings

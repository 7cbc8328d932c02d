// Reading a binding's arguments.
//
// A binding either accepts its arguments as they are, or says why not before it has written
// anything. Python then converts them and tries again, or explains what is wrong.
#pragma once

#include <stdexcept>
#include <string_view>

#include "arrays.hpp"

namespace partialmin::bindings {

/// A Python or NumPy integer of up to 64 bits, but not a boolean.
inline std::optional<Index> read_integer(py::handle object) {
    const auto read = [](py::handle integer) {
        int overflow = 0;
        const Index value = PyLong_AsLongLongAndOverflow(integer.ptr(), &overflow);
        return overflow == 0 ? std::optional(value) : std::nullopt;
    };
    if (PyLong_CheckExact(object.ptr())) return read(object);
    const std::string_view type = Py_TYPE(object.ptr())->tp_name;
    const bool is_numpy = type.starts_with("numpy.int") || type.starts_with("numpy.uint");
    return is_numpy ? read(object) : std::nullopt;
}

/// A Python or NumPy float or integer.
inline std::optional<double> read_number(py::handle object) {
    if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
    if (const std::optional<Index> integer = read_integer(object))
        return static_cast<double>(*integer);
    if (std::string_view(Py_TYPE(object.ptr())->tp_name) != "numpy.float32") return {};
    return PyFloat_AsDouble(object.ptr());
}

/// For the functions that only the package calls, with arguments that it has checked.
[[noreturn]] inline void refuse() {
    throw std::invalid_argument("an argument of a private function does not fit");
}

inline void require(bool fits) {
    if (!fits) refuse();
}

/// Reads the arguments of one call, and remembers whether it has to be declined.
class Arguments {
public:
    [[nodiscard]] bool declined() const { return declined_; }

    /// What a reader of one argument found.
    template <class T>
    T required(std::optional<T> value) {
        declined_ |= !value;
        return value.value_or(T{});
    }

    void decline_if(bool is_unreadable) { declined_ |= is_unreadable; }

    Numbers vector(py::handle object, Index size) { return vector(Array::borrow(object), size); }

    Numbers vector(const std::optional<Array>& array, Index size) {
        const bool fits = array && array->is_vector_of(size);
        declined_ |= !fits || overlaps_output(*array);
        return fits ? array->numbers() : Numbers{};
    }

    Numbers optional_vector(py::handle object, Index size) {
        return object.is_none() ? Numbers{} : vector(object, size);
    }

    /// `size` contiguous doubles, which only the package's own code passes.
    double* doubles(py::handle object, Index size) {
        const std::optional<Array> array = Array::borrow_vector(object, size);
        declined_ |= !array || array->dtype() != Dtype::float64 || array->numbers().stride != 1;
        return declined_ ? nullptr : Array::data_of<double>(object);
    }

    /// `given`, or if that is None a new array, with the float type of `first`. The output may be
    /// `first` itself if `in_place`. Name the outputs before the inputs that they must not overlap.
    py::object output(py::handle given, const Array& first, bool in_place, Index rows,
                      std::optional<Index> columns = {}) {
        if (given.is_none()) {
            return Array::create(first.dtype(), rows, columns, first.matrix().column_stride != 1);
        }
        const std::optional<Array> out = Array::borrow(given);
        const bool fits = out && out->dtype() == first.dtype() && out->is_writable_block() &&
                          out->is_vector() == !columns && out->rows() == rows &&
                          out->columns() == columns.value_or(1);
        declined_ |= !fits || overlaps_output(*out) ||
                     (out->may_overlap(first) && !(in_place && out->is_same_view(first)));
        if (fits) outputs_[outputs_[0] ? 1 : 0] = given;
        return py::reinterpret_borrow<py::object>(given);
    }

    /// `given`, or if that is None a new array, for a solver's answer in C order.
    py::object answer(py::handle given, Index rows, std::optional<Index> columns = {}) {
        if (given.is_none()) return Array::create(Dtype::float64, rows, columns);
        const std::optional<Array> out = Array::borrow(given);
        const bool fits = out && out->dtype() == Dtype::float64 && out->is_writable_block() &&
                          out->is_vector() == !columns && out->rows() == rows &&
                          out->columns() == columns.value_or(1) && out->matrix().column_stride == 1;
        declined_ |= !fits;
        if (fits) outputs_[0] = given;
        return py::reinterpret_borrow<py::object>(given);
    }

    /// One row for all of `rows`, or one for each. It has no data if `object` is None.
    Matrix optional_rows(py::handle object, Index rows, Index columns) {
        const std::optional<Array> array = Array::borrow(object);
        if (!array || array->is_vector()) {
            return as_row(optional_vector(object, columns), columns, rows);
        }
        declined_ |=
            array->rows() != rows || array->columns() != columns || overlaps_output(*array);
        return array->matrix();
    }

private:
    [[nodiscard]] bool overlaps_output(const Array& array) const {
        const auto overlaps = [&](py::handle output) {
            const std::optional<Array> out = Array::borrow(output);
            return out && out->may_overlap(array);
        };
        return (outputs_[0] && overlaps(outputs_[0])) || (outputs_[1] && overlaps(outputs_[1]));
    }

    std::array<py::handle, 2> outputs_;
    bool declined_ = false;
};

}  // namespace partialmin::bindings

// Ordinary spellings of a small problem, which Python would take many solves' time to convert.
#pragma once

#include <pybind11/critical_section.h>

#include "arguments.hpp"
#include "base/dispatch.hpp"

namespace partialmin::bindings {

/// The length of a plain list or tuple, or 0.
inline Index length_of_list(PyObject* object) {
    if (PyList_CheckExact(object)) return PyList_GET_SIZE(object);
    return PyTuple_CheckExact(object) ? PyTuple_GET_SIZE(object) : 0;
}

/// None if another thread has shortened the list meanwhile.
inline py::object item_of(PyObject* list, Index at) {
    const py::scoped_critical_section no_writer(list);
    return py::reinterpret_borrow<py::object>(
        at < length_of_list(list) ? PySequence_Fast_GET_ITEM(list, at) : Py_None);
}

/// False unless it is a list of so many floats or integers. A float32 would lose its precision's
/// mark.
inline bool read_list(PyObject* list, Index size, double* values) {
    const py::scoped_critical_section no_writer(list);
    if (length_of_list(list) != size) return false;
    for (Index at = 0; at < size; ++at) {
        PyObject* item = PySequence_Fast_GET_ITEM(list, at);
        const bool is_plain = PyFloat_Check(item) || PyLong_CheckExact(item);
        const std::optional<double> number = is_plain ? read_number(item) : std::nullopt;
        if (!number) return false;
        values[at] = *number;
    }
    return true;
}

/// Null unless it is a list of numbers, or of lists of as many numbers each.
inline py::object floats_of_list(PyObject* list, Index rows) {
    const Index columns = length_of_list(item_of(list, 0).ptr());
    py::object array =
        Array::create(Dtype::float64, rows, columns > 0 ? std::optional(columns) : std::nullopt);
    auto* values = Array::data_of<double>(array);
    bool is_read = length_of_list(list) == rows && (columns > 0 || read_list(list, rows, values));
    for (Index row = 0; is_read && columns > 0 && row < rows; ++row) {
        is_read = read_list(item_of(list, row).ptr(), columns, values + row * columns);
    }
    return is_read ? array : py::object();
}

inline py::object floats_of_integers(const Array& integers) {
    const Matrix from = integers.matrix();
    py::object array =
        Array::create(Dtype::float64, from.rows,
                      integers.is_vector() ? std::nullopt : std::optional(from.columns));
    auto* values = Array::data_of<double>(array);
    const auto to_doubles = active_kernels().scans->to_doubles;
    if (from.column_stride == 1 && from.row_stride == from.columns) {
        to_doubles(from.row(0), from.rows * from.columns, values);
        return array;
    }
    for (Index row = 0; row < from.rows; ++row) {
        to_doubles(from.row(row), from.columns, values + row * from.columns);
    }
    return array;
}

/// An array of floats where it lies, or a float64 copy of a list or of an array of integers.
class Floats {
public:
    Floats() = default;

    explicit Floats(py::handle object) : array(Array::borrow(object)) {
        if (!array || !array->has_floats()) convert(object);
    }

    std::optional<Array> array;  ///< Empty for anything else.

private:
    void convert(py::handle object) {
        if (array) {
            copy_ = floats_of_integers(*array);
        } else if (const Index rows = length_of_list(object.ptr()); rows > 0) {
            copy_ = floats_of_list(object.ptr(), rows);
        }
        if (copy_) array = Array::borrow(copy_);
    }

    py::object copy_;
};

}  // namespace partialmin::bindings

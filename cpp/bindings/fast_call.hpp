// Functions of plain handles, called without pybind11's dispatcher, which costs 100 ns or more.
#pragma once

#include <bit>
#include <new>
#include <string>
#include <utility>

#include "records.hpp"

namespace partialmin::bindings {

/// The keyword arguments of a call. A binding that takes them has this as its first parameter.
struct Keywords {
    PyObject* names;  ///< A tuple, or null for none.
    PyObject* const* values;
    std::uint32_t taken = 0;  ///< A bit for each that has been read.

    [[nodiscard]] Py_ssize_t size() const { return names != nullptr ? PyTuple_GET_SIZE(names) : 0; }

    [[nodiscard]] bool has_more() const { return std::popcount(taken) < size(); }

    /// `otherwise` if there is no such keyword.
    template <Name Word>
    py::handle take(py::handle otherwise = Py_None) {
        for (Py_ssize_t at = 0; at < std::min<Py_ssize_t>(size(), 32); ++at) {
            if ((taken >> at & 1U) != 0 || !is<Word>(at)) continue;
            taken |= 1U << at;
            return values[at];
        }
        return otherwise;
    }

    template <Name Word>
    [[nodiscard]] bool is(Py_ssize_t at) const {
        PyObject* name = PyTuple_GET_ITEM(names, at);
        return name == interned<Word>() || (PyUnicode_CHECK_INTERNED(name) == 0 &&
                                            PyUnicode_CompareWithASCIIString(name, Word.text) == 0);
    }
};

template <class... Parameters>
constexpr bool takes_keywords(py::object (*)(Parameters...)) {
    return (std::is_same_v<Parameters, Keywords> || ...);
}

template <class... Parameters>
constexpr std::size_t arity(py::object (*function)(Parameters...)) {
    return sizeof...(Parameters) - (takes_keywords(function) ? 1 : 0);
}

/// Sets Python's error for one of C++.
void report_exception(std::exception& error);

template <auto Function>
PyObject* fast_call(PyObject*, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
    const Keywords keywords{names, arguments + count};
    if (std::cmp_not_equal(count, arity(Function)) ||
        (!takes_keywords(Function) && keywords.size() > 0)) {
        return PyErr_Format(PyExc_TypeError, "expected %zu arguments", arity(Function));
    }
    // No catch (...), which would swallow the unwinding that ends a daemon thread.
    try {
        return [&]<std::size_t... At>(std::index_sequence<At...>) {
            if constexpr (takes_keywords(Function)) {
                return Function(keywords, py::handle(arguments[At])...).release().ptr();
            } else {
                return Function(py::handle(arguments[At])...).release().ptr();
            }
        }(std::make_index_sequence<arity(Function)>{});
    } catch (std::exception& error) {
        report_exception(error);
        return nullptr;
    }
}

using FastFunction = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);

void add_function(py::module_& module, FastFunction function, std::string_view name,
                  std::string_view parameters, bool has_options);

/// `Parameters` names the positional ones. Python shows them as the function's signature, and a
/// test compares that with the backend protocol.
template <auto Function, Name Parameters>
void define(py::module_& module, std::string_view name) {
    constexpr std::string_view parameters = Parameters.text;
    static_assert(arity(Function) ==
                  (parameters.empty() ? 0 : 1 + std::ranges::count(parameters, ',')));
    add_function(module, fast_call<Function>, name, parameters, takes_keywords(Function));
}

}  // namespace partialmin::bindings

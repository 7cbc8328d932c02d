// Functions of plain handles, called without pybind11's dispatcher, which costs 100 ns or more.
#pragma once

#include <pybind11/pybind11.h>

#include <new>
#include <utility>

namespace partialmin::bindings {

namespace py = pybind11;

template <class... Handles>
constexpr std::size_t arity(py::object (*)(Handles...)) {
    return sizeof...(Handles);
}

template <auto Function>
PyObject* fast_call(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    // No catch (...), which would swallow the unwinding that ends a daemon thread.
    try {
        if (std::cmp_not_equal(count, arity(Function))) {
            return PyErr_Format(PyExc_TypeError, "expected %zu arguments", arity(Function));
        }
        return [&]<std::size_t... At>(std::index_sequence<At...>) {
            return Function(py::handle(arguments[At])...).release().ptr();
        }(std::make_index_sequence<arity(Function)>{});
    } catch (py::error_already_set& error) {
        error.restore();
    } catch (const std::bad_alloc&) {
        PyErr_SetString(PyExc_MemoryError, "the sizes in this call need more memory than there is");
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
}

template <auto Function>
void def_fast(py::module_& module, const char* name) {
    static PyMethodDef definition{
        name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(fast_call<Function>)),
        METH_FASTCALL, nullptr};
    module.attr(name) = py::reinterpret_steal<py::object>(PyCFunction_New(&definition, nullptr));
}

}  // namespace partialmin::bindings

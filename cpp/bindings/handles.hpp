// The core's objects as capsules. Each holds what the C API's handle of that kind points to.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>

#include "arguments.hpp"
#include "c_api/handles.hpp"
#include "records.hpp"

namespace partialmin::bindings {

namespace py = pybind11;

/// The object behind a handle that make_handle<T> made, or null.
template <class T>
T* behind(py::handle handle) {
    if (!PyCapsule_CheckExact(handle.ptr()) || PyCapsule_GetName(handle.ptr()) != T::name)
        return nullptr;
    return static_cast<T*>(PyCapsule_GetContext(handle.ptr()));  // Unlike GetPointer, no strcmp.
}

template <class T>
py::object make_handle(std::unique_ptr<T> owned) {
    py::capsule handle(owned.get(), T::name, [](PyObject* capsule) {
        delete behind<T>(capsule);  // NOLINT(*-owning-memory)
    });
    PyCapsule_SetContext(handle.ptr(), owned.release());
    return handle;
}

template <class T>
T& required_behind(py::handle handle) {
    T* object = behind<T>(handle);
    require(object != nullptr);
    return *object;
}

/// What lies behind one of Python's Partition records, or null.
inline const Partition* partition_of(py::handle record) {
    if (!Exchanged<"Partition">::holds(record)) return nullptr;
    const pm_groups* groups = behind<pm_groups>(Exchanged<"Partition">::get<"native">(record));
    return groups != nullptr ? &groups->partition : nullptr;
}

inline const Partition& required_in_order(py::handle record) {
    const Partition* lists = partition_of(record);
    require(lists != nullptr && lists->offsets() != nullptr);
    return *lists;
}

}  // namespace partialmin::bindings

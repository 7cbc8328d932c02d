// The package's own Python objects, which the extension makes and reads by name.
#pragma once

#include <pybind11/critical_section.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <atomic>
#include <string_view>

#include "base/verdict.hpp"

namespace partialmin::bindings {

namespace py = pybind11;

/// A string literal as a template argument.
template <std::size_t Size>
struct Name {
    // NOLINTNEXTLINE(misc-explicit-constructor): a literal must convert by itself.
    constexpr Name(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }

    char text[Size]{};
};

/// What `kept` holds, which find() fills on the first use. Threads that race to do so find the
/// same. A static's own guard could deadlock: whoever waits at it holds up the GIL or the
/// collector.
template <class T, class Find>
T found_once(std::atomic<T>& kept, const Find& find) {
    T found = kept.load(std::memory_order_acquire);
    if (found == T{}) [[unlikely]] {
        found = find();
        kept.store(found, std::memory_order_release);
    }
    return found;
}

template <Name Word>
PyObject* interned() {
    static constinit std::atomic<PyObject*> text;
    return found_once(text, [] { return PyUnicode_InternFromString(Word.text); });
}

inline constexpr Name backend_module = "partialmin._base._backend";
inline constexpr Name exchange_module = "partialmin._base._exchange";
inline constexpr Name solutions_module = "partialmin._results._solutions";
inline constexpr Name status_module = "partialmin._results._status";

/// Returns a reference that is never given up.
PyObject* import_attribute(const char* module, std::initializer_list<const char*> path);

/// Where an instance holds the slot that this describes. Throws TypeError if it describes no slot.
Py_ssize_t offset_of_slot(py::handle descriptor);

/// An attribute of a module, or an attribute of that, looked up on its first use.
template <Name Module, Name... Path>
py::handle attribute() {
    static constinit std::atomic<PyObject*> found;
    return found_once(found, [] { return import_attribute(Module.text, {Path.text...}); });
}

template <Name Module, Name Enum, Name Member>
py::object enum_member() {
    return py::reinterpret_borrow<py::object>(attribute<Module, Enum, Member>());
}

inline py::object wrong_form() {
    return enum_member<backend_module, "Declined", "WRONG_FORM">();
}

/// Requires a verdict other than `answered`.
inline py::object declined(Verdict verdict) {
    return verdict == Verdict::invalid_value
               ? enum_member<backend_module, "Declined", "INVALID_VALUE">()
               : enum_member<backend_module, "Declined", "OUT_OF_RANGE">();
}

/// A new instance of a class with slots. Filling those is several times as fast as its __init__.
template <Name Module, Name Type>
class Record {
public:
    Record() : object_(py::reinterpret_steal<py::object>(type()->tp_alloc(type(), 0))) {
        if (!object_) throw py::error_already_set();
    }

    /// Each field is set once.
    template <Name Field>
    Record& set(py::handle value) {
        slot_of<Field>(object_) = value.inc_ref().ptr();
        return *this;
    }

    [[nodiscard]] py::object done() { return std::move(object_); }

    static bool holds(py::handle object) { return Py_TYPE(object.ptr()) == type(); }
    static bool includes(py::handle object) {
        return PyObject_TypeCheck(object.ptr(), type()) != 0;
    }

    /// Throws TypeError if the object is of another class.
    template <Name Field>
    static py::object get(py::handle object) {
        PyObject* slot = attribute<Module, Type, Field>().ptr();
        PyObject* value = Py_TYPE(slot)->tp_descr_get(slot, object.ptr(), nullptr);
        if (value == nullptr) throw py::error_already_set();
        return py::reinterpret_steal<py::object>(value);
    }

    /// A field of an instance of this class or of a subclass. Null if it has not been set.
    template <Name Field>
    static PyObject*& slot_of(py::handle object) {
        static constinit std::atomic<Py_ssize_t> kept;
        const Py_ssize_t offset =
            found_once(kept, [] { return offset_of_slot(attribute<Module, Type, Field>()); });
        return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object.ptr()) + offset);
    }

    /// The same, for a field that another thread may replace at any time.
    template <Name Field>
    static py::object current(py::handle object) {
        PyObject*& slot = slot_of<Field>(object);
        const py::scoped_critical_section no_writer(object);
        return py::reinterpret_borrow<py::object>(slot);
    }

private:
    static PyTypeObject* type() {
        return reinterpret_cast<PyTypeObject*>(attribute<Module, Type>().ptr());
    }

    py::object object_;
};

template <Name Type>
using Exchanged = Record<exchange_module, Type>;

}  // namespace partialmin::bindings

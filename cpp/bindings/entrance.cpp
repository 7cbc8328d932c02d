#include "entrance.hpp"

#include <structmember.h>

#include <vector>

#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

struct Listed {
    std::string_view name;
    Entrance entrance;
};

std::vector<Listed>& entrances() {
    static std::vector<Listed> all;
    return all;
}

/// It binds, pickles and shows itself as the function does, whose attributes Python copies to it.
struct Wrapper {
    PyObject header;
    vectorcallfunc call;
    Entrance entrance;
    PyObject* function;
    PyObject* attributes;
    PyObject* weak_references;

    static Wrapper& of(PyObject* object) { return *reinterpret_cast<Wrapper*>(object); }
};

PyObject* call_wrapper(PyObject* self, PyObject* const* arguments, std::size_t flagged_count,
                       PyObject* names) {
    PublicCall call(arguments, PyVectorcall_NARGS(flagged_count), names);
    try {
        if (py::object answer = Wrapper::of(self).entrance(call)) return answer.release().ptr();
    } catch (std::exception& error) {
        report_exception(error);
        return nullptr;
    }
    return PyObject_Vectorcall(Wrapper::of(self).function, arguments, flagged_count, names);
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject*) {
    return instance == nullptr ? Py_NewRef(self) : PyMethod_New(self, instance);
}

PyObject* show(PyObject* self) {
    return PyObject_Repr(Wrapper::of(self).function);
}

PyObject* reduce_to_name(PyObject* self, PyObject*) {
    return PyObject_GetAttrString(self, "__qualname__");
}

/// So that `inspect.isfunction` and the tools built on it hold.
PyObject* claimed_class(PyObject* self, void*) {
    return Py_NewRef(Py_TYPE(Wrapper::of(self).function));
}

/// Such as `__code__` and `__kwdefaults__`.
PyObject* find_attribute(PyObject* self, PyObject* name) {
    PyObject* found = PyObject_GenericGetAttr(self, name);
    if (found != nullptr || PyErr_ExceptionMatches(PyExc_AttributeError) == 0) return found;
    PyErr_Clear();
    return PyObject_GetAttr(Wrapper::of(self).function, name);
}

/// Wrappers last as long as the process, as the extension does, so they are never freed.
PyTypeObject* make_wrapper_type() {
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Wrapper, call), READONLY, nullptr},
        {"__dictoffset__", T_PYSSIZET, offsetof(Wrapper, attributes), READONLY, nullptr},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(Wrapper, weak_references), READONLY, nullptr},
        {}};
    static PyGetSetDef properties[] = {
        {"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr},
        {"__class__", claimed_class, nullptr, nullptr, nullptr},
        {}};
    static PyMethodDef methods[] = {{"__reduce__", reduce_to_name, METH_NOARGS, nullptr}, {}};
    static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                  {Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
                                  {Py_tp_repr, reinterpret_cast<void*>(show)},
                                  {Py_tp_getattro, reinterpret_cast<void*>(find_attribute)},
                                  {Py_tp_members, members},
                                  {Py_tp_getset, properties},
                                  {Py_tp_methods, methods},
                                  {}};
    static PyType_Spec spec = {"partialmin._partialmin.function", sizeof(Wrapper), 0,
                               Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                                   Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               slots};
    PyObject* type = PyType_FromSpec(&spec);
    if (type == nullptr) throw py::error_already_set();
    return reinterpret_cast<PyTypeObject*>(type);
}

PyTypeObject* wrapper_type = nullptr;  // Made at import.

py::object wrap(py::handle name, py::handle function) {
    const auto found = std::ranges::find(entrances(), name.cast<std::string_view>(), &Listed::name);
    require(found != entrances().end());
    PyObject* object = PyType_GenericAlloc(wrapper_type, 0);
    if (object == nullptr) throw py::error_already_set();
    Wrapper& wrapper = Wrapper::of(object);
    wrapper.call = call_wrapper;
    wrapper.entrance = found->entrance;
    wrapper.function = function.inc_ref().ptr();
    return py::reinterpret_borrow<py::object>(object);
}

}  // namespace

void add_entrance(std::string_view name, Entrance entrance) {
    entrances().push_back({name, entrance});
}

bool is_native() {
    PyObject* backend = nullptr;
    if (PyContextVar_Get(attribute<backend_module, "_current">().ptr(), nullptr, &backend) != 0) {
        throw py::error_already_set();
    }
    return PyModule_CheckExact(py::reinterpret_steal<py::object>(backend).ptr());
}

void bind_entrances(py::module_& module) {
    wrapper_type = make_wrapper_type();
    define<wrap, "name, function">(module, "entrance");
}

}  // namespace partialmin::bindings

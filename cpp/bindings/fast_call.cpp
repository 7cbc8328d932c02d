#include "fast_call.hpp"

#include <forward_list>
#include <stdexcept>

#include <structmember.h>

namespace partialmin::bindings {

Py_ssize_t offset_of_slot(py::handle descriptor) {
    if (!Py_IS_TYPE(descriptor.ptr(), &PyMemberDescr_Type)) throw py::type_error("expected a slot");
    return reinterpret_cast<PyMemberDescrObject*>(descriptor.ptr())->d_member->offset;
}

PyObject* import_attribute(const char* module, std::initializer_list<const char*> path) {
    py::object found = py::module_::import(module);
    for (const char* name : path) found = found.attr(name);
    return found.release().ptr();
}

void report_exception(std::exception& error) {
    if (auto* from_python = dynamic_cast<py::error_already_set*>(&error)) {
        from_python->restore();
    } else if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
        PyErr_SetString(PyExc_MemoryError, "the sizes in this call need more memory than there is");
    } else {
        const bool is_invalid = dynamic_cast<const std::invalid_argument*>(&error) != nullptr;
        PyErr_SetString(is_invalid ? PyExc_ValueError : PyExc_RuntimeError, error.what());
    }
}

void add_function(py::module_& module, FastFunction function, std::string_view name,
                  std::string_view parameters, bool has_options) {
    struct Definition {
        std::string name;
        std::string signature;
        PyMethodDef method;
    };
    // Python points into these until it has shut down, which may be after static destructors.
    static auto& definitions = *new std::forward_list<Definition>;
    Definition& own = definitions.emplace_front();
    own.name = name;
    own.signature = own.name + "(" + std::string(parameters) + (parameters.empty() ? "" : ", /") +
                    (has_options ? ", **options" : "") + ")\n--\n\n";
    own.method = {own.name.c_str(),
                  reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
                  METH_FASTCALL | METH_KEYWORDS, own.signature.c_str()};
    module.attr(own.name.c_str()) =
        py::reinterpret_steal<py::object>(PyCFunction_New(&own.method, nullptr));
}

}  // namespace partialmin::bindings

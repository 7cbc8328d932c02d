#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

/// Exposes one of the kernels' elementary functions, so that tests can measure its error.
template <auto Function>
py::object elementary(py::handle values) {
    const std::optional<Array> x = Array::borrow_floats(values);
    if (!x || !x->is_vector()) return wrong_form();
    py::object result = Array::create(x->dtype(), x->rows());
    (active_kernels().scans->*Function)(x->numbers(), x->rows(), Array::data_of(result));
    return result;
}

py::object address_of(py::handle handle) {
    if (!PyCapsule_CheckExact(handle.ptr())) return wrong_form();
    const void* address = PyCapsule_GetPointer(handle.ptr(), PyCapsule_GetName(handle.ptr()));
    return py::int_(reinterpret_cast<std::uintptr_t>(address));
}

py::object isa_in_use() {
    return py::str(active_kernels().isa);
}

py::object list_isas() {
    py::list names;
    for (const std::string_view name : available_isas()) names.append(py::str(name));
    return names;
}

py::object choose_isa(py::handle name) {
    return py::bool_(select_isa(name.cast<std::string>()));
}

py::object choose_threads(py::handle count) {
    set_num_threads(count.cast<int>());
    return py::none();
}

}  // namespace

void bind_runtime(py::module_& module) {
    define<isa_in_use, "">(module, "isa");
    define<list_isas, "">(module, "available_isas");
    define<choose_isa, "name">(module, "select_isa");
    define<choose_threads, "count">(module, "set_num_threads");
    define<address_of, "handle">(module, "address_of");
    define<elementary<&kernels::Scans::exp>, "x">(module, "exp");
    define<elementary<&kernels::Scans::exp_not_positive>, "x">(module, "exp_not_positive");
    define<elementary<&kernels::Scans::log>, "x">(module, "log");
}

}  // namespace partialmin::bindings

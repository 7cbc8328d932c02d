#include <pybind11/stl.h>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

/// Exposes one of the kernels' elementary functions, so that tests can measure its error.
template <auto Function>
py::object elementary(py::handle values) {
    const std::optional<Array> x = Array::borrow_floats(values);
    if (!x || !x->is_vector()) return py::none();
    py::object result = Array::create(x->dtype(), x->rows());
    (active_kernels().scans->*Function)(x->numbers(), x->rows(), Array::data_of(result));
    return result;
}

/// The C API's handle behind one of ours, for compiled Python.
py::object address_of(py::handle handle) {
    if (!PyCapsule_CheckExact(handle.ptr())) return py::none();
    const void* address = PyCapsule_GetPointer(handle.ptr(), PyCapsule_GetName(handle.ptr()));
    return py::int_(reinterpret_cast<std::uintptr_t>(address));
}

}  // namespace

void bind_runtime(py::module_& module) {
    def_fast<address_of>(module, "address_of");
    module.def("isa", [] { return active_kernels().isa; });
    module.def("available_isas", available_isas);
    module.def("select_isa", select_isa);
    module.def("set_num_threads", set_num_threads);
    module.def("exp", elementary<&kernels::Scans::exp>);
    module.def("exp_not_positive", elementary<&kernels::Scans::exp_not_positive>);
    module.def("log", elementary<&kernels::Scans::log>);
}

}  // namespace partialmin::bindings

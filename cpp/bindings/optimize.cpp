#include "base/dispatch.hpp"
#include "bindings.hpp"
#include "kernels/optimize/table.hpp"

namespace partialmin::bindings {
namespace {

py::object sweep_coordinates(py::handle h, py::handle c, py::handle lower, py::handle upper,
                             py::handle greedy, py::handle tolerance, py::handle x,
                             py::handle gradient, py::handle gains_object) {
    const auto size = static_cast<Index>(py::len(c));
    const auto most = static_cast<Index>(py::len(gains_object));
    const py::object flat_h = h.attr("ravel")();
    Arguments arguments;
    const CoordinateProblem problem{size,
                                    arguments.doubles(flat_h, size * size),
                                    arguments.doubles(c, size),
                                    arguments.doubles(lower, size),
                                    arguments.doubles(upper, size),
                                    greedy.ptr() == Py_True,
                                    tolerance.cast<double>(),
                                    arguments.doubles(x, size),
                                    arguments.doubles(gradient, size)};
    double* gains = arguments.doubles(gains_object, most);
    require(!arguments.declined());
    Index sweeps = 0;
    {
        CoreCall call(size * size * most / 16);
        sweeps = active_kernels().coordinates->descend(problem, most, gains, call.workspace());
    }
    return py::int_(sweeps);
}

}  // namespace

void bind_optimize(py::module_& module) {
    define<sweep_coordinates, "h, c, lower, upper, greedy, tolerance, x, gradient, gains">(
        module, "sweep_coordinates");
}

}  // namespace partialmin::bindings

// Python has checked the values, and put the rows in list order.
#include "ranker/ranker.hpp"
#include "bindings.hpp"
#include "lists/metrics.hpp"

namespace partialmin::bindings {
namespace {

const Partition* ordered_lists(py::handle handle) {
    const Partition* lists = partition_of(handle);
    return lists != nullptr && lists->offsets() != nullptr ? lists : nullptr;
}

/// In the order of Python's RankerSums.
py::object ranker_sums(py::handle x_object, py::handle labels, py::handle handle,
                       py::handle exposure, py::handle weights, py::handle coef, py::handle scales,
                       py::handle every_object) {
    const std::optional<Array> x = Array::borrow_floats(x_object);
    const Partition* lists = ordered_lists(handle);
    const Index every = read_integer(every_object).value_or(0);
    if (!x || lists == nullptr || lists->rows() != x->rows() || every < 1) return py::none();
    const Index size = x->columns();
    Arguments arguments;
    const RankerProblem problem{x->matrix(),
                                arguments.vector(labels, x->rows()),
                                arguments.optional_vector(exposure, x->rows()),
                                arguments.optional_vector(weights, lists->groups()),
                                arguments.vector(coef, size),
                                arguments.optional_vector(scales, size)};
    if (arguments.declined() || size == 0) return py::none();

    const py::object hessian = Array::create(Dtype::float64, size, size);
    const py::object gradient_products = Array::create(Dtype::float64, size, size);
    const py::object gradient = Array::create(Dtype::float64, size);
    const py::object raw_squares = Array::create(Dtype::float64, size);
    RankerSums sums{};
    {
        CoreCall call(x->rows() * (8 + size) / every);
        sums = sum_ranker(problem, *lists, every, call.workspace());
        Array::fill(hessian, sums.hessian);
        Array::fill(gradient_products, sums.gradient_products);
        std::copy_n(sums.gradient, size, Array::data_of<double>(gradient));
        std::copy_n(sums.raw_squares, size, Array::data_of<double>(raw_squares));
    }
    return py::make_tuple(sums.loglik, sums.exposure_term, sums.weight, gradient, hessian,
                          gradient_products, raw_squares);
}

py::object measure(py::handle scores_object, py::handle labels_object, py::handle handle,
                   py::handle metric, py::handle cutoff) {
    const Partition* lists = ordered_lists(handle);
    if (lists == nullptr) return py::none();
    Arguments arguments;
    const Numbers scores = arguments.vector(scores_object, lists->rows());
    const Numbers labels = arguments.vector(labels_object, lists->rows());
    if (arguments.declined()) return py::none();
    const auto kind = static_cast<Metric>(metric.cast<std::uint8_t>());
    const auto most = cutoff.cast<Index>();
    py::object values = Array::create(Dtype::float64, lists->groups());
    {
        CoreCall call(20 * lists->rows());
        measure_lists(kind, scores, labels, *lists, most, Array::data_of<double>(values),
                      call.workspace());
    }
    return values;
}

}  // namespace

void bind_ranker(py::module_& module) {
    def_fast<ranker_sums>(module, "ranker_sums");
    def_fast<measure>(module, "measure_lists");
}

}  // namespace partialmin::bindings

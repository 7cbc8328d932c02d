// Python has checked the values, and put the rows in list order.
#include "ranker/ranker.hpp"
#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

/// Empty if an argument has the wrong form.
std::optional<RankerProblem> read_problem(Arguments& arguments, const std::optional<Array>& x,
                                          py::handle labels, const Partition& lists,
                                          py::handle exposure, py::handle weights, py::handle coef,
                                          py::handle scales) {
    if (!x || lists.rows() != x->rows() || x->columns() == 0) return std::nullopt;
    const RankerProblem problem{x->matrix(),
                                arguments.vector(labels, x->rows()),
                                arguments.optional_vector(exposure, x->rows()),
                                arguments.optional_vector(weights, lists.groups()),
                                arguments.vector(coef, x->columns()),
                                arguments.optional_vector(scales, x->columns())};
    return arguments.declined() ? std::nullopt : std::optional(problem);
}

py::object ranker_slope(py::handle x_object, py::handle labels, py::handle lists_record,
                        py::handle exposure, py::handle weights, py::handle coef) {
    const std::optional<Array> x = Array::borrow_floats(x_object);
    const Partition& lists = required_in_order(lists_record);
    Arguments arguments;
    const auto problem =
        read_problem(arguments, x, labels, lists, exposure, weights, coef, py::none());
    if (!problem) return wrong_form();
    const Index size = problem->x.columns;

    const py::object gradient = Array::create(Dtype::float64, size);
    RankerSlope slope{};
    {
        CoreCall call(lists.rows() * (2 + size / 3));
        slope = slope_of_ranker(*problem, lists, call.workspace());
        std::copy_n(slope.gradient, size, Array::data_of<double>(gradient));
    }
    return Exchanged<"RankerSlope">()
        .set<"loglik">(py::float_(slope.loss.loglik))
        .set<"weight">(py::float_(slope.loss.weight))
        .set<"gradient">(gradient)
        .done();
}

py::object ranker_sums(py::handle x_object, py::handle labels, py::handle lists_record,
                       py::handle exposure, py::handle weights, py::handle coef, py::handle scales,
                       py::handle every_object, py::handle weights_are_counts) {
    const std::optional<Array> x = Array::borrow_floats(x_object);
    const Partition& lists = required_in_order(lists_record);
    const Index every = read_integer(every_object).value_or(0);
    Arguments arguments;
    auto problem = read_problem(arguments, x, labels, lists, exposure, weights, coef, scales);
    if (!problem || every < 1) return wrong_form();
    problem->weights_are_counts = weights_are_counts.cast<bool>();
    const Index size = problem->x.columns;

    const py::object hessian = Array::create(Dtype::float64, size, size);
    const py::object gradient_products = Array::create(Dtype::float64, size, size);
    const py::object gradient = Array::create(Dtype::float64, size);
    const py::object raw_squares = Array::create(Dtype::float64, size);
    const py::object gap_squares = Array::create(Dtype::float64, size);
    RankerSums sums{};
    {
        CoreCall call(lists.rows() * (8 + size) / every);
        sums = sum_ranker(*problem, lists, every, call.workspace());
        Array::fill(hessian, sums.hessian);
        Array::fill(gradient_products, sums.gradient_products);
        std::copy_n(sums.gradient, size, Array::data_of<double>(gradient));
        std::copy_n(sums.raw_squares, size, Array::data_of<double>(raw_squares));
        std::copy_n(sums.gap_squares, size, Array::data_of<double>(gap_squares));
    }
    return Exchanged<"RankerSums">()
        .set<"loglik">(py::float_(sums.loss.loglik))
        .set<"exposure_term">(py::float_(sums.loss.exposure_term))
        .set<"weight">(py::float_(sums.loss.weight))
        .set<"gradient">(gradient)
        .set<"hessian">(hessian)
        .set<"gradient_products">(gradient_products)
        .set<"raw_squares">(raw_squares)
        .set<"gap_squares">(gap_squares)
        .done();
}

}  // namespace

void bind_ranker(py::module_& module) {
    define<ranker_slope, "x, labels, lists, exposure, list_weights, coef">(module, "ranker_slope");
    define<ranker_sums,
           "x, labels, lists, exposure, list_weights, coef, scales, every, weights_are_counts">(
        module, "ranker_sums");
}

}  // namespace partialmin::bindings

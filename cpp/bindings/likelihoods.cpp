// Only the package's own code calls these, with contiguous doubles that it has made itself.
#include "kernels/regression/likelihoods.hpp"

#include <algorithm>
#include <vector>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

/// The rows of one call.
class Rows {
public:
    explicit Rows(py::handle y) : count_(static_cast<Index>(py::len(y))) {}

    double* vector(py::handle object) { return arguments_.doubles(object, count_); }

    kernels::Outcomes outcomes(py::handle is_logit, py::handle y, py::handle weights) {
        return {is_logit.ptr() == Py_True, vector(y),
                weights.is_none() ? nullptr : vector(weights)};
    }

    kernels::WorkingTable table(py::handle object, py::handle coef) {
        const auto features = static_cast<Index>(py::len(coef));
        const std::optional<Array> array = Array::borrow(object);
        if (!array || array->dtype() != Dtype::float64 || !array->is_writable_block()) refuse();
        const Matrix matrix = array->matrix();
        require(matrix.rows == count_ && matrix.columns == features + 1);
        require(matrix.has_adjacent_columns() &&
                (count_ <= 1 || matrix.row_stride == features + 1));
        return {Array::data_of<double>(object), features, arguments_.doubles(coef, features)};
    }

    /// What pass(kernels, first row, last row) returns for each thread's share of the rows.
    template <class Result, class Pass>
    std::vector<Result> in_parts(const Pass& pass) {
        require(!arguments_.declined());
        const CoreCall call(4 * count_);
        const int parts = parts_for(4 * count_);
        std::vector<Result> results(parts);
        parallel_for(parts, [&](int part) {
            const Range own = share(count_, part, parts);
            results[part] = pass(*active_kernels().likelihoods, own.begin, own.end);
        });
        return results;
    }

private:
    Arguments arguments_;
    Index count_;
};

py::object glm_weigh(py::handle is_logit, py::handle y, py::handle prior, py::handle eta_object,
                     py::handle ceiling_object, py::handle table_object, py::handle coef,
                     py::handle weights_object, py::handle residuals_object) {
    Rows rows(y);
    const kernels::Outcomes outcomes = rows.outcomes(is_logit, y, prior);
    const kernels::WorkingTable table = rows.table(table_object, coef);
    const double* eta = rows.vector(eta_object);
    double* weights = rows.vector(weights_object);
    double* residuals = rows.vector(residuals_object);
    const auto ceiling = ceiling_object.cast<double>();
    const auto pass = [&](const kernels::Likelihoods& kernels, Index first, Index last) {
        return kernels.weigh(outcomes, first, last, eta, ceiling, table, weights, residuals);
    };
    kernels::Loss total;
    for (const kernels::Loss part : rows.in_parts<kernels::Loss>(pass)) {
        total = {total.value + part.value, total.size + part.size};
    }
    return py::make_tuple(total.value, total.size);
}

py::object glm_advance(py::handle y, py::handle prior, py::handle eta_object,
                       py::handle residuals_object, py::handle table_object, py::handle coef,
                       py::handle next_object) {
    Rows rows(y);
    const kernels::Outcomes outcomes = rows.outcomes(py::none(), y, prior);
    const kernels::WorkingTable table = rows.table(table_object, coef);
    const double* eta = rows.vector(eta_object);
    const double* residuals = rows.vector(residuals_object);
    double* next = rows.vector(next_object);
    const auto pass = [&](const kernels::Likelihoods& kernels, Index first, Index last) {
        return kernels.advance(outcomes, first, last, eta, residuals, table, next);
    };
    return py::float_(std::ranges::max(rows.in_parts<double>(pass)));
}

py::object glm_judge(py::handle is_logit, py::handle y, py::handle prior, py::handle eta_object,
                     py::handle means_object) {
    Rows rows(y);
    const kernels::Outcomes outcomes = rows.outcomes(is_logit, y, prior);
    const double* eta = rows.vector(eta_object);
    double* means = rows.vector(means_object);
    const auto pass = [&](const kernels::Likelihoods& kernels, Index first, Index last) {
        return kernels.judge(outcomes, first, last, eta, means);
    };
    kernels::Goodness total;
    for (const kernels::Goodness part : rows.in_parts<kernels::Goodness>(pass)) {
        total = {total.deviance + part.deviance, total.saturated + part.saturated};
    }
    return py::make_tuple(total.deviance, total.saturated);
}

py::object rescale_and_sum(py::handle values_object, py::handle from_object,
                           py::handle multipliers_object, py::handle to_object) {
    const Partition* to = partition_of(to_object);
    const Partition* from = from_object.is_none() ? to : partition_of(from_object);
    if (to == nullptr || from == nullptr || from->rows() != to->rows()) refuse();
    Arguments arguments;
    double* values = arguments.doubles(values_object, to->rows());
    const double* multipliers =
        from_object.is_none() ? nullptr : arguments.doubles(multipliers_object, from->groups());
    require(!arguments.declined());
    py::object sums_object = Array::create(Dtype::float64, to->groups());
    auto* sums = Array::data_of<double>(sums_object);
    {
        const CoreCall call(2 * to->rows());
        std::fill_n(sums, to->groups(), 0.0);
        active_kernels().likelihoods->rescale_and_sum(values, to->rows(), from->codes(),
                                                      multipliers, to->codes(), sums);
    }
    return sums_object;
}

}  // namespace

void bind_likelihoods(py::module_& module) {
    define<glm_weigh, "is_logit, y, prior, eta, ceiling, table, coef, weights, residuals">(
        module, "glm_weigh");
    define<glm_advance, "y, prior, eta, residuals, table, coef, out">(module, "glm_advance");
    define<glm_judge, "is_logit, y, prior, eta, means">(module, "glm_judge");
    define<rescale_and_sum, "values, source, multipliers, target">(module, "rescale_and_sum");
}

}  // namespace partialmin::bindings

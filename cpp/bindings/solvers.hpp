// The arguments and answers that all the solvers share.
#pragma once

#include "bindings.hpp"
#include "nnls/batch.hpp"
#include "nnls/nnls.hpp"
#include "regression/grouped_nnls.hpp"

namespace partialmin::bindings {

/// SolverOptions, and the scalar bounds that they may point to.
class Options {
public:
    Options(Arguments& arguments, Index size, py::handle lower, py::handle upper, py::handle l2,
            py::handle start) {
        values.lower = read_bound(arguments, lower, size, lower_);
        values.upper = read_bound(arguments, upper, size, upper_);
        values.l2 = read_number(l2).value_or(unusable);
        values.start = arguments.optional_vector(start, size);
    }

    Options(const Options&) = delete;
    Options& operator=(const Options&) = delete;
    ~Options() = default;

    void read_limits(py::handle total, py::handle maxiter) {
        if (!total.is_none()) values.total = read_number(total).value_or(unusable);
        if (!maxiter.is_none()) values.max_iterations = read_integer(maxiter).value_or(-1);
    }

    SolverOptions values;

private:
    static constexpr double unusable = std::numeric_limits<double>::quiet_NaN();

    static Numbers read_bound(Arguments& arguments, py::handle bound, Index size, double& scalar) {
        const std::optional<double> number = read_number(bound);
        if (!number) return arguments.vector(bound, size);
        scalar = *number;
        return {&scalar, Dtype::float64, 0};
    }

    double lower_ = 0;
    double upper_ = 0;
};

/// A Solution in Python objects. The dual is seldom read, so it stays in bytes, which are cheaper.
struct Answer {
    explicit Answer(Index size) : Answer(size, Array::create(Dtype::float64, size)) {}

    Answer(Index size, py::object out)
        : x(std::move(out)),
          dual(py::bytes(nullptr, size * Index{sizeof(double)})),
          solution{Array::data_of<double>(x),
                   reinterpret_cast<double*>(PyBytes_AS_STRING(dual.ptr()))} {}

    /// The order is that of Python's Solution.
    [[nodiscard]] py::object to_tuple() const {
        return py::make_tuple(x, solution.value, dual, static_cast<int>(solution.status),
                              solution.iterations, solution.kkt);
    }

    py::object x;
    py::object dual;
    Solution solution;
};

/// A GroupedSolution in new arrays.
struct GroupedAnswer {
    GroupedAnswer(Index size, Index groups)
        : slopes(size),
          intercepts(Array::create(Dtype::float64, groups)),
          group_weights(Array::create(Dtype::float64, groups)),
          unidentified(Array::create(Dtype::uint8, size)),
          solution{slopes.solution, Array::data_of<double>(intercepts),
                   Array::data_of<double>(group_weights), Array::data_of<bool>(unidentified)} {}

    /// Python's GroupedSolution, read-only, and then `extra`.
    [[nodiscard]] py::object to_tuple(py::handle extra) {
        slopes.solution = solution.slopes;
        for (const py::handle array : {slopes.x, intercepts}) Array::make_read_only(array);
        return py::make_tuple(slopes.to_tuple(), intercepts, group_weights, unidentified, extra);
    }

    Answer slopes;
    py::object intercepts;
    py::object group_weights;
    py::object unidentified;
    GroupedSolution solution;
};

struct System {
    Matrix a;
    Matrix b;

    static std::optional<System> borrow(py::handle a_object, py::handle b_object) {
        const std::optional<Array> a = Array::borrow_floats(a_object);
        const std::optional<Array> b = Array::borrow_floats(b_object);
        if (!a || !b || a->is_vector() || b->rows() != a->rows() || b->columns() != 1) return {};
        return System{a->matrix(), b->matrix()};
    }

    [[nodiscard]] Index cost() const { return cost_of(a); }

    static Index cost_of(Matrix a) {
        const Index order = std::min(a.rows, a.columns);
        return (a.rows + order) * (a.columns + 1) * (1 + order / 16);
    }
};

}  // namespace partialmin::bindings

// The arguments and answers that all the solvers share.
#pragma once

#include "bindings.hpp"
#include "conversions.hpp"
#include "nnls/nnls.hpp"

namespace partialmin::bindings {

/// The one reader of Python's options. It owns what they may point to.
class Options {
public:
    Options(Arguments& arguments, Keywords given, Index size) {
        for (Py_ssize_t at = 0; at < given.size(); ++at) {
            const py::handle value = given.values[at];
            if (given.is<"lower">(at)) {
                values.lower = lower_.read(arguments, value, size, -infinity);
            } else if (given.is<"upper">(at)) {
                values.upper = upper_.read(arguments, value, size, infinity);
            } else if (given.is<"l2">(at)) {
                values.l2 = arguments.required(read_number(value));
            } else if (value.is_none()) {
                continue;  // For each of the others, that is the default.
            } else if (given.is<"total">(at)) {
                values.total = arguments.required(read_number(value));
            } else if (given.is<"x0">(at)) {
                values.start = arguments.vector(start_ = as_floats(value), size);
            } else {
                require(given.is<"maxiter">(at));
                values.max_iterations = arguments.required(read_integer(value));
            }
        }
    }

    Options(const Options&) = delete;
    Options& operator=(const Options&) = delete;
    ~Options() = default;

    SolverOptions values;

private:
    struct Bound {
        Numbers read(Arguments& arguments, py::handle given, Index size, double if_none) {
            const std::optional<double> number = given.is_none() ? if_none : read_number(given);
            if (!number) return arguments.vector(array = as_floats(given), size);
            scalar = *number;
            return {&scalar, Dtype::float64, 0};
        }

        double scalar = 0;
        py::object array;
    };

    static constexpr double infinity = std::numeric_limits<double>::infinity();

    Bound lower_;
    Bound upper_;
    py::object start_;
};

inline py::object to_python(Status status) {
    if (status == Status::optimal) return enum_member<status_module, "Status", "OPTIMAL">();
    return attribute<status_module, "Status">()(static_cast<int>(status));
}

/// A Solution in Python objects. The dual is seldom read, so it stays in bytes, which are cheaper.
struct Answer {
    explicit Answer(Index size) : Answer(size, Array::create(Dtype::float64, size)) {}

    Answer(Index size, py::object out)
        : x(std::move(out)),
          dual(py::bytes(nullptr, size * Index{sizeof(double)})),
          solution{Array::data_of<double>(x),
                   reinterpret_cast<double*>(PyBytes_AS_STRING(dual.ptr()))} {}

    /// `Value` is the field for the solution's value.
    template <Name Type = "NNLSResult", Name Value = "rnorm">
    [[nodiscard]] py::object result(Verdict verdict) const {
        if (verdict != Verdict::answered) return declined(verdict);
        return Record<solutions_module, Type>()
            .template set<"x">(x)
            .template set<Value>(py::float_(solution.value))
            .template set<"_dual">(dual)
            .template set<"status">(to_python(solution.status))
            .template set<"iterations">(py::int_(solution.iterations))
            .template set<"kkt">(py::float_(solution.kkt))
            .done();
    }

    py::object x;
    py::object dual;
    Solution solution;
};

struct System {
    Matrix a;
    Matrix b;
    py::object a_floats;
    py::object b_floats;

    static std::optional<System> borrow(py::handle a_object, py::handle b_object) {
        py::object a_floats = as_floats(a_object);
        py::object b_floats = as_floats(b_object);
        const std::optional<Array> a = Array::borrow_floats(a_floats);
        const std::optional<Array> b = Array::borrow_floats(b_floats);
        if (!a || !b || a->is_vector() || b->rows() != a->rows() || b->columns() != 1) return {};
        return System{a->matrix(), b->matrix(), std::move(a_floats), std::move(b_floats)};
    }

    [[nodiscard]] Index cost() const { return cost_of(a); }

    static Index cost_of(Matrix a) {
        const Index order = std::min(a.rows, a.columns);
        return (a.rows + order) * (a.columns + 1) * (1 + order / 16);
    }
};

}  // namespace partialmin::bindings

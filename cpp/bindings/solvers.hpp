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
        if (!given.has_more()) return;
        values.lower = lower_.read(arguments, given.take<"lower">({}), size, -infinity);
        values.upper = upper_.read(arguments, given.take<"upper">({}), size, infinity);
        if (const py::handle l2 = given.take<"l2">({})) {
            values.l2 = arguments.required(read_number(l2));
        }
        if (const py::handle total = given.take<"total">(); !total.is_none()) {
            values.total = arguments.required(read_number(total));
        }
        if (const py::handle start = given.take<"x0">(); !start.is_none()) {
            start_ = Floats(start);
            values.start = arguments.vector(start_.array, size);
        }
        if (const py::handle most = given.take<"maxiter">(); !most.is_none()) {
            values.max_iterations = arguments.required(read_integer(most));
        }
        arguments.decline_if(given.has_more());
    }

    Options(const Options&) = delete;
    Options& operator=(const Options&) = delete;
    ~Options() = default;

    SolverOptions values;

private:
    struct Bound {
        Numbers read(Arguments& arguments, py::handle given, Index size, double if_none) {
            if (!given) return {};
            const std::optional<double> number = given.is_none() ? if_none : read_number(given);
            if (!number) return arguments.vector((floats = Floats(given)).array, size);
            scalar = *number;
            return {&scalar, Dtype::float64, 0};
        }

        double scalar = 0;
        Floats floats;
    };

    static constexpr double infinity = std::numeric_limits<double>::infinity();

    Bound lower_;
    Bound upper_;
    Floats start_;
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
    Floats a_floats;
    Floats b_floats;

    static std::optional<System> borrow(py::handle a_object, py::handle b_object) {
        Floats a_floats(a_object);
        Floats b_floats(b_object);
        const std::optional<Array>& a = a_floats.array;
        const std::optional<Array>& b = b_floats.array;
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

// The arguments and answers that all the solvers share.
#pragma once

#include "bindings.hpp"
#include "constraints.hpp"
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
        values.l1 = l1_.read_strengths(arguments, given.take<"l1">({}), size);
        values.l2 = l2_.read_strengths(arguments, given.take<"l2">({}), size);
        if (const py::handle rows = given.take<"constraints">(); !rows.is_none()) {
            values.constraints = arguments.required(constraints_.read(rows, size));
        }
        if (const py::handle penalty = given.take<"penalty">(); !penalty.is_none()) {
            penalty_ = Floats(penalty);
            const std::optional<Array>& array = penalty_.array;
            arguments.decline_if(!array || array->is_vector() || array->columns() != size);
            if (array) values.penalty = array->matrix();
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

    [[nodiscard]] Index constraint_count() const { return values.constraints.matrix.rows; }

    SolverOptions values;

private:
    struct PerColumn {
        Numbers read(Arguments& arguments, py::handle given, Index size, double if_none) {
            if (!given) return {};
            const std::optional<double> number = given.is_none() ? if_none : read_number(given);
            if (!number) return arguments.vector((floats = Floats(given)).array, size);
            scalar = *number;
            return {&scalar, Dtype::float64, 0};
        }

        /// Absent for the scalar 0.
        Numbers read_strengths(Arguments& arguments, py::handle given, Index size) {
            arguments.decline_if(given.is_none());
            const Numbers numbers = read(arguments, given, size, 0);
            return floats.array || scalar != 0 ? numbers : Numbers{};
        }

        double scalar = 0;
        Floats floats;
    };

    static constexpr double infinity = std::numeric_limits<double>::infinity();

    PerColumn lower_;
    PerColumn upper_;
    PerColumn l1_;
    PerColumn l2_;
    StackedConstraints constraints_;
    Floats penalty_;
    Floats start_;
};

inline py::object to_python(Status status) {
    if (status == Status::optimal) return enum_member<status_module, "Status", "OPTIMAL">();
    return attribute<status_module, "Status">()(static_cast<int>(status));
}

/// A Solution in Python objects. What is seldom read stays in bytes, which are cheaper.
struct Answer {
    Answer(Index size, Index constraints)
        : Answer(size, constraints, Array::create(Dtype::float64, size)) {}

    Answer(Index size, Index constraints, py::object out)
        : x(std::move(out)),
          dual(py::bytes(nullptr, size * Index{sizeof(double)})),
          multipliers(py::bytes(nullptr, constraints * Index{sizeof(double)})),
          solution{.x = Array::data_of<double>(x),
                   .dual = doubles_in(dual),
                   .multipliers = constraints > 0 ? doubles_in(multipliers) : nullptr} {}

    static double* doubles_in(py::handle bytes) {
        return reinterpret_cast<double*>(PyBytes_AS_STRING(bytes.ptr()));
    }

    /// `Value` is the field for the solution's value.
    template <Name Type = "NNLSResult", Name Value = "rnorm">
    [[nodiscard]] py::object result(Verdict verdict) const {
        if (verdict != Verdict::answered) return declined(verdict);
        return Record<solutions_module, Type>()
            .template set<"x">(x)
            .template set<Value>(py::float_(solution.value))
            .template set<"_dual">(dual)
            .template set<"_multipliers">(multipliers)
            .template set<"status">(to_python(solution.status))
            .template set<"iterations">(py::int_(solution.iterations))
            .template set<"kkt">(py::float_(solution.kkt))
            .done();
    }

    py::object x;
    py::object dual;
    py::object multipliers;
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

#include "least_squares.hpp"

#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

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
        if (maxiter.is_none()) return;
        int overflow = 0;  // Gives -1, which the core refuses.
        values.max_iterations = PyLong_CheckExact(maxiter.ptr())
                                    ? PyLong_AsLongLongAndOverflow(maxiter.ptr(), &overflow)
                                    : -1;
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

/// A Solution in new arrays.
struct Answer {
    explicit Answer(Index size)
        : x(Array::create(Dtype::float64, size)),
          dual(Array::create(Dtype::float64, size)),
          solution{Array::data_of<double>(x), Array::data_of<double>(dual)} {}

    /// The order is that of Python's Solution.
    [[nodiscard]] py::object to_tuple() const {
        return py::make_tuple(x, solution.value, dual, static_cast<int>(solution.status),
                              solution.iterations, solution.kkt);
    }

    py::object x;
    py::object dual;
    Solution solution;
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

    [[nodiscard]] Index cost() const {
        const Index order = std::min(a.rows, a.columns);
        return (a.rows + order) * (a.columns + 1) * (1 + order / 16);
    }
};

py::object nnls(py::handle a, py::handle b, py::handle weights_object, py::handle lower,
                py::handle upper, py::handle total, py::handle l2, py::handle start,
                py::handle maxiter) {
    const std::optional<System> system = System::borrow(a, b);
    if (!system) return py::none();
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, system->a.rows);
    Options options(arguments, system->a.columns, lower, upper, l2, start);
    options.read_limits(total, maxiter);
    if (arguments.declined()) return py::none();

    Answer answer(system->a.columns);
    bool accepted = false;
    {
        CoreCall call(system->cost());
        accepted = solve_nnls(system->a, system->b, weights, options.values, answer.solution,
                              call.workspace());
    }
    return accepted ? answer.to_tuple() : py::none();
}

py::object nnls_gram(py::handle h, py::handle c, py::handle lower, py::handle upper,
                     py::handle total, py::handle l2, py::handle start, py::handle maxiter) {
    const std::optional<System> system = System::borrow(h, c);
    if (!system || system->a.rows != system->a.columns) return py::none();
    Arguments arguments;
    Options options(arguments, system->a.columns, lower, upper, l2, start);
    options.read_limits(total, maxiter);
    if (arguments.declined()) return py::none();

    Answer answer(system->a.columns);
    bool accepted = false;
    {
        CoreCall call(system->cost());
        accepted = solve_nnls_gram(system->a, system->b, options.values, answer.solution,
                                   call.workspace());
    }
    return accepted ? answer.to_tuple() : py::none();
}

/// The distinct labels, in the order of the partition's groups.
py::object distinct_labels(Numbers labels, const Partition& partition) {
    py::object distinct = Array::create(labels.dtype, partition.groups());
    const auto gather = [&]<class Word>(Word) {
        const auto* words = static_cast<const Word*>(labels.data);
        std::transform(partition.first_rows(), partition.first_rows() + partition.groups(),
                       Array::data_of<Word>(distinct),
                       [&](Index row) { return words[row * labels.stride]; });
    };
    item_size(labels.dtype) == 4 ? gather(std::int32_t{}) : gather(std::int64_t{});
    Array::make_read_only(distinct);
    return distinct;
}

/// `groups` is a handle or a vector of labels. Only for the latter are the labels returned.
py::object grouped_nnls(py::handle z, py::handle p, py::handle groups, py::handle weights_object,
                        py::handle lower, py::handle upper, py::handle l2, py::handle start) {
    const std::optional<System> system = System::borrow(z, p);
    if (!system) return py::none();
    const Index rows = system->a.rows;
    const Index size = system->a.columns;
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, rows);
    const Options options(arguments, size, lower, upper, l2, start);
    if (arguments.declined()) return py::none();

    std::optional<Partition> factorized;
    const std::optional<Array> labels = Array::borrow_vector(groups, rows);
    if (labels) {
        const CoreCall call(2 * rows);
        factorized = Partition::factorize(labels->numbers(), rows);
    }
    const Partition* partition = factorized ? &*factorized : partition_of(groups);
    if (partition == nullptr || partition->rows() != rows) return py::none();

    Answer answer(size);
    const py::object intercepts = Array::create(Dtype::float64, partition->groups());
    const py::object group_weights = Array::create(Dtype::float64, partition->groups());
    const py::object unidentified = Array::create(Dtype::uint8, size);
    GroupedSolution fit{answer.solution, Array::data_of<double>(intercepts),
                        Array::data_of<double>(group_weights), Array::data_of<bool>(unidentified)};
    bool accepted = false;
    {
        CoreCall call(system->cost());
        accepted = solve_grouped_nnls(system->a, system->b, *partition, weights, options.values,
                                      fit, call.workspace());
    }
    if (!accepted) return py::none();
    answer.solution = fit.slopes;
    for (const py::handle array : {answer.x, answer.dual, intercepts}) Array::make_read_only(array);
    return py::make_tuple(answer.to_tuple(), intercepts, group_weights, unidentified,
                          labels ? distinct_labels(labels->numbers(), *partition) : py::none());
}

}  // namespace

void bind_least_squares(py::module_& module) {
    def_fast<nnls>(module, "nnls");
    def_fast<nnls_gram>(module, "nnls_gram");
    def_fast<grouped_nnls>(module, "grouped_nnls");
}

}  // namespace partialmin::bindings

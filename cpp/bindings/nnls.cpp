#include "solvers.hpp"

namespace partialmin::bindings {
namespace {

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
                              call.workspace()) == Verdict::answered;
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
                                   call.workspace()) == Verdict::answered;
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

    GroupedAnswer answer(size, partition->groups());
    bool accepted = false;
    {
        CoreCall call(system->cost());
        accepted = solve_grouped_nnls(system->a, system->b, *partition, weights, options.values,
                                      answer.solution, call.workspace()) == Verdict::answered;
    }
    if (!accepted) return py::none();
    return answer.to_tuple(labels ? distinct_labels(labels->numbers(), *partition) : py::none());
}

}  // namespace

void bind_least_squares(py::module_& module) {
    def_fast<nnls>(module, "nnls");
    def_fast<nnls_gram>(module, "nnls_gram");
    def_fast<grouped_nnls>(module, "grouped_nnls");
}

}  // namespace partialmin::bindings

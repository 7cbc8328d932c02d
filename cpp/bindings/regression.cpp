// Grouped fits of rows in memory.
#include "grouped_answer.hpp"

namespace partialmin::bindings {
namespace {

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

py::object grouped_nnls(Keywords given, py::handle z, py::handle p, py::handle groups,
                        py::handle weights_object) {
    const std::optional<System> system = System::borrow(z, p);
    if (!system) return wrong_form();
    const Index rows = system->a.rows;
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, rows);
    const Options options(arguments, given, system->a.columns);
    if (arguments.declined()) return wrong_form();

    std::optional<Partition> factorized;
    const std::optional<Array> labels = Array::borrow_vector(groups, rows);
    if (labels && labels->can_be_keys()) {
        factorized = in_core(
            2 * rows, [&](Workspace&) { return Partition::factorize(labels->numbers(), rows); });
        if (!factorized) return declined(Verdict::invalid_value);
    }
    const Partition* partition = factorized ? &*factorized : partition_of(groups);
    if (partition == nullptr || partition->rows() != rows) return wrong_form();

    GroupedAnswer answer(system->a.columns, partition->groups());
    const Verdict verdict = in_core(system->cost(), [&](Workspace& workspace) {
        return solve_grouped_nnls(system->a, system->b, *partition, weights, options.values,
                                  answer.solution, workspace);
    });
    if (verdict != Verdict::answered) return declined(verdict);
    Index singletons = 0;
    for (Index at = 0; at < partition->groups(); ++at) {
        singletons += partition->sizes()[at] == 1 && answer.solution.group_weights[at] > 0 ? 1 : 0;
    }
    return answer.result(labels ? distinct_labels(labels->numbers(), *partition) : py::none(), rows,
                         singletons);
}

}  // namespace

void bind_regression(py::module_& module) {
    define<grouped_nnls, "z, p, groups, weights">(module, "grouped_nnls");
}

}  // namespace partialmin::bindings

// Grouped fits of rows in memory.
#include "grouped_answer.hpp"
#include "row_sums.hpp"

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

/// The fit on integer labels as they are, or a null object if it has to be done with more care.
py::object try_on_labels(const System& system, Numbers labels, const LabelRange& range,
                         Numbers weights, const SolverOptions& options) {
    GroupedAnswer answer(system.a.columns, range.size(), options.constraints.matrix.rows);
    py::object distinct = Array::create(labels.dtype, range.size());
    LabelsMet met{Array::data_of(distinct), labels.dtype};
    const bool is_solved = in_core(system.cost(), [&](Workspace& workspace) {
        return try_grouped_nnls(system.a, system.b, range, weights, options, answer.solution, met,
                                workspace);
    });
    if (!is_solved) return {};
    if (met.count < range.size()) {
        for (py::object* array : {&distinct, &answer.intercepts, &answer.group_weights}) {
            *array = (*array)[py::slice(0, met.count, 1)].attr("copy")();
        }
    }
    Array::make_read_only(distinct);
    return answer.result(distinct, system.a.rows, answer.solution.singletons);
}

template <bool KeepsSums>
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
    bool was_tried = false;
    if (labels && labels->can_be_keys()) {
        const std::optional<LabelRange> range =
            in_core(rows / 2, [&](Workspace&) { return LabelRange::of(labels->numbers(), rows); });
        was_tried = !KeepsSums && range && suits_labels(system->a, *range);
        if (range && was_tried) {
            py::object fit =
                try_on_labels(*system, labels->numbers(), *range, weights, options.values);
            if (fit) return fit;
        }
        factorized = in_core(
            2 * rows, [&](Workspace&) { return Partition::factorize(labels->numbers(), rows); });
        if (!factorized) return declined(Verdict::invalid_value);
    }
    const Partition* partition = factorized ? &*factorized : partition_of(groups);
    if (partition == nullptr || partition->rows() != rows) return wrong_form();

    GroupedAnswer answer(system->a.columns, partition->groups(), options.constraint_count());
    std::optional<RowSumsAnswer> sums;
    if constexpr (KeepsSums) {
        sums.emplace(system->a.columns + 1, answer.group_weights, partition->groups());
        answer.solution.summary = &sums->summary();
    }
    const Verdict verdict = in_core(system->cost(), [&](Workspace& workspace) {
        return solve_grouped_nnls(system->a, system->b, *partition, weights, options.values,
                                  answer.solution, workspace, was_tried);
    });
    if (verdict != Verdict::answered) return declined(verdict);
    py::object fit =
        answer.result(labels ? distinct_labels(labels->numbers(), *partition) : py::none(), rows,
                      answer.solution.singletons);
    if (!sums) return fit;
    return Record<solutions_module, "SummedSolution">()
        .set<"fit">(fit)
        .set<"sums">(sums->result(false))
        .done();
}

}  // namespace

void bind_regression(py::module_& module) {
    define<grouped_nnls<false>, "z, p, groups, weights">(module, "grouped_nnls");
    define<grouped_nnls<true>, "z, p, groups, weights">(module, "grouped_nnls_with_sums");
}

}  // namespace partialmin::bindings

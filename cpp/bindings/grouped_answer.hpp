#pragma once

#include "solvers.hpp"

namespace partialmin::bindings {

/// A GroupedSolution in new arrays.
struct GroupedAnswer {
    GroupedAnswer(Index size, Index groups, Index constraints = 0)
        : slopes(size, constraints),
          intercepts(Array::create(Dtype::float64, groups)),
          group_weights(Array::create(Dtype::float64, groups)),
          unidentified(Array::create(Dtype::uint8, size)),
          solution{slopes.solution, Array::data_of<double>(intercepts),
                   Array::data_of<double>(group_weights), Array::data_of<bool>(unidentified)} {}

    /// Python's GroupedSolution, of which what a fit shows is read-only.
    [[nodiscard]] py::object result(py::handle labels, Index rows, Index singletons) {
        slopes.solution = solution.slopes;
        for (const py::handle array : {slopes.x, intercepts}) Array::make_read_only(array);
        const py::object free = Exchanged<"Intercepts">()
                                    .set<"values">(intercepts)
                                    .set<"labels">(labels)
                                    .set<"weights">(group_weights)
                                    .set<"names">(py::none())
                                    .set<"is_zoned">(py::bool_(false))
                                    .set<"find_null_vectors">(py::none())
                                    .set<"slopes">(py::none())
                                    .set<"local">(py::none())
                                    .done();
        return Record<solutions_module, "GroupedSolution">()
            .set<"slopes">(slopes.result(Verdict::answered))
            .set<"unidentified">(unidentified)
            .set<"intercepts">(free)
            .set<"n_rows">(py::int_(rows))
            .set<"n_singletons">(py::int_(singletons))
            .set<"sides">(py::none())
            .done();
    }

    Answer slopes;
    py::object intercepts;
    py::object group_weights;
    py::object unidentified;
    GroupedSolution solution;
};

}  // namespace partialmin::bindings

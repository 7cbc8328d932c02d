#include "effects/terms.hpp"

#include "base/dispatch.hpp"
#include "effects/columns.hpp"
#include "effects/levels.hpp"

namespace partialmin {
namespace {

template <class T>
std::vector<kernels::TermTable<T>> split_by_term(const Terms& terms, T* values, Index stride) {
    std::vector<kernels::TermTable<T>> tables;
    for (const auto& table : split_by_factor(terms.factors, values, stride)) {
        tables.push_back({table, terms.multipliers[tables.size()]});
    }
    return tables;
}

}  // namespace

void pass_through_terms(Matrix rows, const Terms& sources, Matrix effects, const Terms& targets,
                        const double* weights, MutableMatrix out, MutableMatrix sums,
                        double* squares, Workspace& workspace) {
    const auto from =
        split_by_term(sources, static_cast<const double*>(effects.data), rows.columns);
    const int parts =
        parts_for(std::min(3 * rows.rows * rows.columns, 75'000 * rows.rows / (sums.rows + 1)));
    sum_in_parts(
        parts, sums, squares, workspace, [&](int part, MutableMatrix own, double* own_squares) {
            const auto to = split_by_term(targets, static_cast<double*>(own.data), rows.columns);
            const kernels::TermPass pass{
                rows, from.data(), std::ssize(from), to.data(), std::ssize(to), weights, out};
            const Range range = share(rows.rows, part, parts);
            active_kernels().effects->pass_terms(pass, range.begin, range.end, own_squares);
        });
}

}  // namespace partialmin

#include "kernels/lists/ordered_lists.hpp"
#include "kernels/lists/scattered_lists.hpp"

namespace partialmin::kernels {
namespace {

double in_order(const SegmentProblem& problem, const Index* offsets, Index first, Index last) {
    return with_op(problem, [&]<class T, class Op>(T, Op) {
        return OrderedLists<T, Op>(problem, offsets, last).run(first, last);
    });
}

double scattered(const SegmentProblem& problem, const Code* codes, Index rows, Index lists,
                 Workspace& workspace) {
    return with_op(problem, [&]<class T, class Op>(T, Op) {
        return ScatteredLists<T, Op>(problem, codes, rows, lists, workspace).run();
    });
}

}  // namespace

constinit const Segments PARTIALMIN_ISA::segments = {in_order, loss_in_order, scattered,
                                                     measure_by_counts};

}  // namespace partialmin::kernels

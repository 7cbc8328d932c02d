#include "lists/segment_columns.hpp"

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>

#include "base/dispatch.hpp"
#include "kernels/lists/table.hpp"
#include "lists/segments.hpp"

namespace partialmin {
namespace {

using kernels::ColumnPass;

ColumnProblem panel_of(ColumnProblem problem, Index first, Index width) {
    const auto narrow = [&](auto& matrix) {
        matrix = matrix.block(0, first, matrix.rows, std::min(width, matrix.columns - first));
    };
    narrow(problem.x);
    narrow(problem.out);
    if (reads_upstream(problem.op)) narrow(problem.upstream);
    return problem;
}

void take_tables(ColumnPass& pass, Index entries, Workspace& workspace) {
    entries = padded(entries + kernels::table_slack);
    pass.levels = workspace.take<char>(entries * item_size(pass.problem.x.dtype));
    pass.sums = workspace.take<double>(entries * sums_of(pass.problem.op));
    pass.sums_stride = entries;
}

/// The op of the kernels for a single vector, if they have one.
std::optional<SegmentOp> as_vector_op(ColumnOp op) {
    if (op == ColumnOp::logsumexp) return SegmentOp::logsumexp;
    if (op == ColumnOp::softmax) return SegmentOp::softmax;
    if (op == ColumnOp::log_softmax) return SegmentOp::log_softmax;
    return {};
}

SegmentProblem as_vector_problem(ColumnOp op, Numbers x, void* out) {
    SegmentProblem problem;
    problem.op = as_vector_op(op).value_or(SegmentOp{});
    problem.scores = x;
    (answers_per_row(op) ? problem.per_item : problem.per_list) = out;
    return problem;
}

/// Rows in segment order. All the passes run on a few segments at a time, which stay in the cache.
class OrderedColumns {
public:
    OrderedColumns(const ColumnProblem& problem, const Partition& partition, Workspace& workspace)
        : kernel_(*active_kernels().segment_columns),
          pass_{problem, partition.codes(), partition.offsets()},
          height_(kernels::column_block / problem.x.columns) {
        take_tables(pass_, height_ * problem.x.columns, workspace);
        if (as_vector_op(problem.op) && problem.x.columns < fewest_side_by_side) {
            local_offsets_ = workspace.take<Index>(height_ + 1);
        }
    }

    void run(Range segments) {
        const Index* offsets = pass_.offsets;
        for (Index first = segments.begin; first < segments.end; first += pass_.segments) {
            const Index* ends = offsets + first + 1;
            const Index* last_end = ends + std::min(height_, segments.end - first);
            const Index fitting = std::upper_bound(ends, last_end, offsets[first] + height_) - ends;
            pass_.first_segment = first;
            pass_.segments = std::max<Index>(fitting, 1);
            pass_.first_row = offsets[first];
            pass_.last_row = offsets[first + pass_.segments];
            if (local_offsets_ != nullptr && fitting > 0) {
                run_column_by_column();
            } else {
                run_side_by_side();
            }
        }
    }

private:
    /// Shorter rows gain nothing from going side by side, so each column may as well get the very
    /// bits that it would get alone.
    static constexpr Index fewest_side_by_side = 4;

    void run_side_by_side() const {
        const ColumnOp op = pass_.problem.op;
        if (needs_peaks(op)) kernel_.find_peaks(pass_);
        if (sums_of(op) > 0) kernel_.add_terms(pass_);
        kernel_.finish(pass_);
        if (answers_per_row(op)) kernel_.emit(pass_);
    }

    /// The levels have room for the results, in Fortran order.
    void run_column_by_column() const {
        const auto& [op, x, upstream, out] = pass_.problem;
        for (Index at = 0; at <= pass_.segments; ++at) {
            local_offsets_[at] = pass_.offsets[pass_.first_segment + at] - pass_.first_row;
        }
        const bool per_row = answers_per_row(op);
        const Index count = per_row ? pass_.last_row - pass_.first_row : pass_.segments;
        const MutableMatrix results{pass_.levels, x.dtype, count, x.columns, 1, count};
        for (Index column = 0; column < x.columns; ++column) {
            const SegmentProblem problem =
                as_vector_problem(op, x.column(column).skip(pass_.first_row),
                                  results.block(0, column, count, 1).data);
            active_kernels().segments->in_order(problem, local_offsets_, 0, pass_.segments);
        }
        kernel_.copy(
            {pass_.levels, x.dtype, count, x.columns, 1, count},
            out.block(per_row ? pass_.first_row : pass_.first_segment, 0, count, x.columns));
    }

    const kernels::SegmentColumns& kernel_;
    ColumnPass pass_;
    Index height_;
    Index* local_offsets_ = nullptr;
};

/// Rows in any order. Threads share the rows, and have tables of their own that are then merged.
class ScatteredColumns {
public:
    ScatteredColumns(const ColumnProblem& problem, const Partition& partition, int parts,
                     Workspace& workspace)
        : kernel_(*active_kernels().segment_columns),
          parts_(parts),
          // A thread's own tables must be small beside its rows.
          adders_(static_cast<int>(
              std::clamp<Index>(partition.rows() / (4 * partition.groups() + 1), 1, parts))),
          passes_(workspace.take<ColumnPass>(adders_)) {
        for (int part = 0; part < adders_; ++part) {
            const Range own = share(partition.rows(), part, adders_);
            passes_[part] = {problem, partition.codes(), nullptr, own.begin, own.end,
                             0,       partition.groups()};
            take_tables(passes_[part], partition.groups() * problem.x.columns, workspace);
        }
    }

    void run() const {
        const ColumnOp op = passes_->problem.op;
        if (needs_peaks(op)) {
            parallel_for(adders_, [&](int part) { kernel_.find_peaks(passes_[part]); });
            if (adders_ > 1) parallel_for(parts_, [&](int part) { merge_peaks(part); });
        }
        if (sums_of(op) > 0) {
            parallel_for(adders_, [&](int part) {
                ColumnPass pass = passes_[part];
                pass.levels = passes_->levels;
                kernel_.add_terms(pass);
            });
        }
        parallel_for(parts_, [&](int part) { finish(part); });
        if (!answers_per_row(op)) return;
        parallel_for(parts_, [&](int part) {
            ColumnPass pass = *passes_;
            const Range own = share(pass.problem.x.rows, part, parts_);
            pass.first_row = own.begin;
            pass.last_row = own.end;
            kernel_.emit(pass);
        });
    }

private:
    /// A part's share of the segments, in the tables of `adder`. No two shares meet within a
    /// vector.
    [[nodiscard]] ColumnPass share_of_tables(int adder, int part) const {
        constexpr Index grain = kernels::table_slack;
        ColumnPass pass = passes_[adder];
        const Range own = share((pass.segments + grain - 1) / grain, part, parts_);
        pass.first_segment = own.begin * grain;
        pass.segments = std::min(own.end * grain, pass.segments) - pass.first_segment;
        const Index skipped = pass.first_segment * pass.problem.x.columns;
        pass.levels = static_cast<char*>(pass.levels) + skipped * item_size(pass.problem.x.dtype);
        pass.sums += sums_of(pass.problem.op) > 0 ? skipped : 0;
        return pass;
    }

    void merge_peaks(int part) const {
        const ColumnPass own = share_of_tables(0, part);
        for (int adder = 1; adder < adders_; ++adder) {
            kernel_.merge_peaks(own.problem.x.dtype, share_of_tables(adder, part).levels,
                                own.segments * own.problem.x.columns, own.levels);
        }
    }

    void finish(int part) const {
        const ColumnPass own = share_of_tables(0, part);
        for (int adder = 1; adder < adders_; ++adder) {
            for (int k = 0; k < sums_of(own.problem.op); ++k) {
                double* sums = own.sums + k * own.sums_stride;
                std::transform(sums, sums + own.segments * own.problem.x.columns,
                               share_of_tables(adder, part).sums + k * own.sums_stride, sums,
                               std::plus{});
            }
        }
        kernel_.finish(own);
    }

    const kernels::SegmentColumns& kernel_;
    int parts_;
    int adders_;
    ColumnPass* passes_;
};

/// How many columns to take at a time.
Index columns_per_panel(const ColumnProblem& problem, const Partition& partition) {
    constexpr Index streams = 8;  // More columns that lie apart defeat the prefetchers.
    constexpr Index narrowest = 64;
    constexpr Index widest = 512;
    constexpr Index cached_entries = Index{1} << 20;
    if (!problem.x.has_adjacent_columns()) return streams;
    const Index fitting = partition.offsets() != nullptr
                              ? widest
                              : std::clamp(cached_entries / partition.groups(), narrowest, widest);
    const Index panels = (problem.x.columns + fitting - 1) / fitting;
    return padded((problem.x.columns + panels - 1) / panels);
}

/// Whether each column is a vector that the kernels for one handle at least as well.
bool goes_by_vectors(const ColumnProblem& problem, const Partition& partition) {
    const bool are_apart = problem.x.row_stride == 1 && partition.offsets() != nullptr;
    return as_vector_op(problem.op) && problem.out.row_stride == 1 &&
           (problem.x.columns == 1 || are_apart);
}

}  // namespace

void evaluate_columns(const ColumnProblem& problem, const Partition& partition,
                      Workspace& workspace) {
    const Index columns = problem.x.columns;
    if (columns == 0 || partition.groups() == 0) return;
    const Lists lists = Lists::of(partition);
    if (goes_by_vectors(problem, partition)) {
        for (Index column = 0; column < columns; ++column) {
            const ColumnProblem own = panel_of(problem, column, 1);
            evaluate_segments(as_vector_problem(own.op, own.x.column(0), own.out.data), lists,
                              workspace);
        }
        return;
    }
    const Index width = columns_per_panel(problem, partition);
    for (Index first = 0; first < columns; first += width) {
        const Workspace::Scope scope(workspace);
        const ColumnProblem panel = panel_of(problem, first, width);
        const int parts = parts_for((lists.rows + lists.count) * panel.x.columns);
        if (lists.offsets == nullptr) {
            ScatteredColumns(panel, partition, parts, workspace).run();
            continue;
        }
        auto* shares = workspace.take<OrderedColumns>(parts);
        for (int part = 0; part < parts; ++part) {
            std::construct_at(shares + part, panel, partition, workspace);
        }
        parallel_for(parts, [&](int part) { shares[part].run(lists.share_of(part, parts)); });
    }
}

}  // namespace partialmin

// Lists whose rows come in any order: three passes over the rows, with a record for each list.
#pragma once

#include "kernels/lists/segment_window.hpp"

namespace partialmin::kernels {
namespace {

template <class T, class Op, bool Exposed>
class ScatteredLists {
public:
    ScatteredLists(const SegmentProblem& problem, const Code* codes, Index rows, Index lists,
                   Workspace& workspace)
        : window_(problem, rows),
          finisher_(problem),
          codes_(codes),
          rows_(rows),
          lists_(lists),
          out_(static_cast<T*>(problem.per_item)),
          peaks_(workspace.take<T>(lists + width)),
          sums_(workspace.zeros<double>((lists + width) * Op::sums)),
          constants_(workspace.take<T>((lists + width) * Op::constants)) {}

    double run() {
        find_peaks();
        add_terms();
        finish_lists();
        if constexpr (Op::emits) emit();
        return finisher_.total();
    }

private:
    using V = Vec<T>;
    static constexpr int width = lanes<T>;
    static constexpr int block = 256;

    /// Calls visit(first row, codes, count) with the window on each block of rows in turn.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_block(const Visitor& visit) {
        for (Index row = 0; row < rows_; row += block) {
            const auto count = static_cast<int>(min<Index>(block, rows_ - row));
            window_.move_to(row, count);
            visit(row, codes_ + row, count);
        }
    }

    void find_peaks() {
        T* peaks = peaks_;
        for (Index list = 0; list < lists_ + width; ++list) peaks[list] = -largest<T>;
        T scores[block] = {};
        for_each_block([&](Index, const Code* codes, int count) {
            for (int at = 0; at < count; at += width) store(scores + at, window_.read(at).score);
            for (int i = 0; i < count; ++i) peaks[codes[i]] = max(peaks[codes[i]], scores[i]);
        });
    }

    void add_terms() {
        T peaks[block] = {};
        T kept[block];
        T parts[Op::sums][block] = {};
        for_each_block([&](Index row, const Code* codes, int count) {
            for (int i = 0; i < count; ++i) {
                peaks[i] = peaks_[codes[i]];
                prefetch(sums_ + Index{codes[i]} * Op::sums);
            }
            for (int at = 0; at < count; at += width) {
                const Item<V> item = window_.read(at);
                const Term<V> term = term_of<Exposed>(item, load(peaks + at));
                const auto contributions = Op::contribute(item, term);
                for (int k = 0; k < Op::sums; ++k) store(parts[k] + at, contributions[k]);
                store(kept + at, Op::keep(term));
            }
            for (int i = 0; i < count; ++i) {
                double* sums = sums_ + Index{codes[i]} * Op::sums;
                for (int k = 0; k < Op::sums; ++k) sums[k] += parts[k][i];
            }
            if constexpr (Op::emits) copy(out_ + row, kept, count);
        });
    }

    void finish_lists() {
        for (Index list = 0; list < lists_; list += width) {
            Array<V, Op::sums> sums;
            for (int k = 0; k < Op::sums; ++k) {
                T across_lists[width];
                for (int lane = 0; lane < width; ++lane) {
                    across_lists[lane] = static_cast<T>(sums_[(list + lane) * Op::sums + k]);
                }
                sums[k] = load(across_lists);
            }
            const auto count = static_cast<int>(min<Index>(width, lists_ - list));
            const auto constants = finisher_.finish(list, count, load(peaks_ + list), sums);
            for (int k = 0; k < Op::constants; ++k) {
                for (int lane = 0; lane < width; ++lane) {
                    constants_[(list + lane) * Op::constants + k] = constants[k][lane];
                }
            }
        }
    }

    void emit() {
        T gathered[Op::constants][block] = {};
        for_each_block([&](Index row, const Code* codes, int count) {
            for (int i = 0; i < count; ++i) {
                const T* constants = constants_ + Index{codes[i]} * Op::constants;
                for (int k = 0; k < Op::constants; ++k) gathered[k][i] = constants[k];
            }
            for (int at = 0; at < count; at += width) {
                Array<V, Op::constants> constants;
                for (int k = 0; k < Op::constants; ++k) constants[k] = load(gathered[k] + at);
                T* out = out_ + row + at;
                const V result = Op::emit(load_first(out, count - at), window_.read(at), constants);
                store_first(out, result, count - at);
            }
        });
    }

    Window<T, Op, Exposed> window_;
    ListFinisher<T, Op> finisher_;
    const Code* codes_;
    Index rows_;
    Index lists_;
    T* out_;
    T* peaks_;
    double* sums_;
    T* constants_;
};

}  // namespace
}  // namespace partialmin::kernels

// Lists whose rows come in any order: three passes over the rows, with a record for each list.
#pragma once

#include "kernels/lists/segment_window.hpp"

namespace partialmin::kernels {
namespace {

constexpr int block_rows = 256;

/// Calls visit(first row, codes, count) with the window on each block of rows in turn.
template <class T, class Visitor>
PARTIALMIN_INLINE void for_each_block(Window<T>& window, const Code* codes, Index rows,
                                      const Visitor& visit) {
    for (Index row = 0; row < rows; row += block_rows) {
        const auto count = static_cast<int>(min<Index>(block_rows, rows - row));
        window.move_to(row, count);
        visit(row, codes + row, count);
    }
}

/// The same for every op, and so compiled once.
template <class T>
[[gnu::noinline]] void find_peaks(Window<T>& window, const Code* all_codes, Index rows, Index lists,
                                  T* peaks) {
    for (Index list = 0; list < lists + lanes<T>; ++list) peaks[list] = -largest<T>;
    T scores[block_rows] = {};
    for_each_block(window, all_codes, rows, [&](Index, const Code* codes, int count) {
        for (int at = 0; at < count; at += lanes<T>) {
            store(scores + at, window.scores(at, window.is_exposed()));
        }
        for (int i = 0; i < count; ++i) peaks[codes[i]] = max(peaks[codes[i]], scores[i]);
    });
}

template <class T, class Op>
class ScatteredLists {
public:
    ScatteredLists(const SegmentProblem& problem, const Code* codes, Index rows, Index lists,
                   Workspace& workspace)
        : window_(problem, rows, Op{}),
          finisher_(problem),
          codes_(codes),
          rows_(rows),
          lists_(lists),
          out_(static_cast<T*>(problem.per_item)),
          peaks_(workspace.take<T>(lists + width)),
          sums_(workspace.zeros<double>((lists + width) * Op::sums)),
          constants_(workspace.take<T>((lists + width) * Op::constants)) {}

    double run() {
        find_peaks(window_, codes_, rows_, lists_, peaks_);
        add_terms();
        finish_lists();
        if constexpr (Op::emits) emit();
        return finisher_.total();
    }

private:
    using V = Vec<T>;
    static constexpr int width = lanes<T>;

    void add_terms() {
        const bool is_exposed = Op::reads_exposure && window_.is_exposed();
        T peaks[block_rows] = {};
        T kept[block_rows];
        T parts[Op::sums][block_rows] = {};
        for_each_block(window_, codes_, rows_, [&](Index row, const Code* codes, int count) {
            for (int i = 0; i < count; ++i) {
                peaks[i] = peaks_[codes[i]];
                prefetch(sums_ + Index{codes[i]} * Op::sums);
            }
            for (int at = 0; at < count; at += width) {
                const Item<V> item = window_.template read<Op>(at, is_exposed);
                const Term<V> term = term_of(item, load(peaks + at), is_exposed);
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
        T gathered[Op::constants][block_rows] = {};
        for_each_block(window_, codes_, rows_, [&](Index row, const Code* codes, int count) {
            for (int i = 0; i < count; ++i) {
                const T* constants = constants_ + Index{codes[i]} * Op::constants;
                for (int k = 0; k < Op::constants; ++k) gathered[k][i] = constants[k];
            }
            for (int at = 0; at < count; at += width) {
                Array<V, Op::constants> constants;
                for (int k = 0; k < Op::constants; ++k) constants[k] = load(gathered[k] + at);
                T* out = out_ + row + at;
                const V result =
                    Op::emit(load_first(out, count - at), window_.template read<Op>(at), constants);
                store_first(out, result, count - at);
            }
        });
    }

    Window<T> window_;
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

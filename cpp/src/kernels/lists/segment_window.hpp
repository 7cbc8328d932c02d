// What every way of visiting lists needs: a window on the items, and the end of a list's work.
#pragma once

#include "kernels/base/numbers.hpp"
#include "kernels/lists/segment_ops.hpp"
#include "kernels/lists/table.hpp"

namespace partialmin::kernels {
namespace {

/// A run of items small enough for the L1 cache, as contiguous T. Reading a whole vector
/// from any of its positions is safe.
///
/// It is the same type for every op, so that they share code. Readers are told whether there is an
/// exposure, so a loop that would notice the branch can pass a constant.
template <class T>
class Window {
public:
    using V = Vec<T>;
    static constexpr int capacity = 8192 / sizeof(T);
    static constexpr int room = capacity + lanes<T>;

    /// Rows from `limit` on are never touched, since another thread may be writing them.
    template <class Op>
    Window(const SegmentProblem& problem, Index limit, Op)
        : problem_(problem), limit_(limit), is_exposed_(Op::reads_exposure && problem.exposure) {}

    [[gnu::noinline]] void move_to(Index first, Index count) {
        const bool inside = first + count + lanes<T> <= limit_;
        const auto open = [&](Numbers numbers, T* buffer) {
            return fetch_padded(numbers.skip(first), count, inside, buffer);
        };
        scores_ = open(problem_.scores, buffers_[0]);
        if (problem_.labels) labels_ = open(problem_.labels, buffers_[1]);
        if (is_exposed_) exposure_ = open(problem_.exposure, buffers_[2]);
        if (problem_.direction) direction_ = open(problem_.direction, buffers_[3]);
    }

    [[nodiscard]] PARTIALMIN_INLINE bool is_exposed() const { return is_exposed_; }

    /// The scores from position `at` on, with -inf for an item of exposure 0.
    [[nodiscard]] PARTIALMIN_INLINE V scores(int at, bool is_exposed) const {
        const V scores = load(scores_ + at);
        if (!is_exposed) return scores;
        return load(exposure_ + at) == 0 ? splat(-infinity<T>) : scores;
    }

    /// The same, with -inf in the lanes from `count` on.
    [[nodiscard]] PARTIALMIN_INLINE V scores(int at, int count, bool is_exposed) const {
        return keep_first(scores(at, is_exposed), count, splat(-infinity<T>));
    }

    /// The items from position `at` on, as they lie in memory.
    template <class Op>
    [[nodiscard]] PARTIALMIN_INLINE Item<V> read(int at, bool is_exposed = false) const {
        Item<V> item{scores(at, is_exposed), {}, {}, {}};
        if constexpr (Op::reads_labels) item.label = load(labels_ + at);
        if constexpr (Op::reads_direction) item.direction = load(direction_ + at);
        if (is_exposed) item.exposure = load(exposure_ + at);
        return item;
    }

    /// The same, with the lanes from `count` on left empty.
    template <class Op>
    [[nodiscard]] PARTIALMIN_INLINE Item<V> read(int at, int count, bool is_exposed) const {
        const Item<V> item = read<Op>(at, is_exposed);
        return {keep_first(item.score, count, splat(-infinity<T>)), keep_first(item.label, count),
                keep_first(item.exposure, count), keep_first(item.direction, count)};
    }

    /// Starts to fetch the inputs at a position beyond the window.
    template <class Op>
    PARTIALMIN_INLINE void prefetch_at(int at, bool is_exposed) const {
        const Index bytes = at * Index{sizeof(T)};
        prefetch(scores_, bytes);
        if constexpr (Op::reads_labels) prefetch(labels_, bytes);
        if (is_exposed) prefetch(exposure_, bytes);
    }

private:
    const SegmentProblem& problem_;
    Index limit_;
    bool is_exposed_;
    const T* scores_ = nullptr;
    const T* labels_ = nullptr;
    const T* exposure_ = nullptr;
    const T* direction_ = nullptr;
    alignas(cache_line) T buffers_[4][room];
};

/// Turns the sums of up to a vector of lists into their constants, and records their values.
template <class T, class Op>
class ListFinisher {
public:
    using V = Vec<T>;

    explicit ListFinisher(const SegmentProblem& problem) : problem_(problem) {}

    PARTIALMIN_INLINE Array<V, Op::constants> finish(Index first, int count, V peaks,
                                                     const Array<V, Op::sums>& sums) {
        V weights = splat(static_cast<T>(problem_.scale));
        if (problem_.list_weights) {
            T buffer[lanes<T>] = {};
            convert(problem_.list_weights.skip(first), count, buffer);
            weights *= load(buffer);
        }
        const auto [values, constants] = Op::finish(peaks, sums, weights);
        total_ += widen_and_fold(keep_first(values, count));
        if (problem_.per_list != nullptr) {
            store_first(static_cast<T*>(problem_.per_list) + first, values, count);
        }
        return constants;
    }

    [[nodiscard]] double total() const { return reduce(total_, plus); }

private:
    const SegmentProblem& problem_;
    Doubles total_{};
};

/// Calls body(T{}, Op{}) for the problem's float type and op.
template <class Body>
double with_op(const SegmentProblem& problem, const Body& body) {
    return with_float_type(problem.scores.dtype, [&]<class T>(T) {
        switch (problem.op) {
            case SegmentOp::logsumexp:
                return body(T{}, LogSumExp{});
            case SegmentOp::softmax:
                return body(T{}, Softmax{});
            case SegmentOp::log_softmax:
                return body(T{}, LogSoftmax{});
            case SegmentOp::optimal_u:
                return body(T{}, OptimalU{});
            case SegmentOp::loss:
                return body(T{}, Loss{});
            case SegmentOp::hessian_diagonal:
                return body(T{}, HessianDiagonal{});
            default:
                return body(T{}, HessianProduct{});
        }
    });
}

}  // namespace
}  // namespace partialmin::kernels

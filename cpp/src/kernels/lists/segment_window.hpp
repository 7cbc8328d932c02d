// What every way of visiting lists needs: a window on the items, and the end of a list's work.
#pragma once

#include "kernels/base/numbers.hpp"
#include "kernels/lists/segment_ops.hpp"
#include "kernels/lists/table.hpp"

namespace partialmin::kernels {
namespace {

/// A run of items small enough for the L1 cache, as contiguous T. Reading a whole vector
/// from any of its positions is safe.
template <class T, class Op, bool Exposed>
class Window {
public:
    using V = Vec<T>;
    static constexpr int capacity = 8192 / sizeof(T);
    static constexpr int room = capacity + lanes<T>;

    /// Rows from `limit` on are never touched, since another thread may be writing them.
    Window(const SegmentProblem& problem, Index limit) : problem_(problem), limit_(limit) {}

    void move_to(Index first, Index count) {
        const bool inside = first + count + lanes<T> <= limit_;
        const auto open = [&](Numbers numbers, T* buffer) {
            return fetch_padded(numbers.skip(first), count, inside, buffer);
        };
        scores_ = open(problem_.scores, buffers_[0]);
        if constexpr (Op::reads_labels) labels_ = open(problem_.labels, buffers_[1]);
        if constexpr (Exposed) exposure_ = open(problem_.exposure, buffers_[2]);
        if constexpr (Op::reads_direction) direction_ = open(problem_.direction, buffers_[3]);
    }

    /// The items from position `at` on, as they lie in memory.
    [[nodiscard]] PARTIALMIN_INLINE Item<V> read(int at) const {
        Item<V> item{load(scores_ + at), {}, {}, {}};
        if constexpr (Op::reads_labels) item.label = load(labels_ + at);
        if constexpr (Op::reads_direction) item.direction = load(direction_ + at);
        if constexpr (Exposed) {
            item.exposure = load(exposure_ + at);
            item.score = item.exposure == 0 ? splat(-infinity<T>) : item.score;
        }
        return item;
    }

    /// The same, with the lanes from `count` on left empty.
    [[nodiscard]] PARTIALMIN_INLINE Item<V> read(int at, int count) const {
        const Item<V> item = read(at);
        const auto present = first_lanes<T>(count);
        return {present ? item.score : splat(-infinity<T>), present ? item.label : V{},
                item.exposure, present ? item.direction : V{}};
    }

    /// Starts to fetch the inputs at a position beyond the window.
    PARTIALMIN_INLINE void prefetch_at(int at) const {
        const Index bytes = at * Index{sizeof(T)};
        prefetch(scores_, bytes);
        if constexpr (Op::reads_labels) prefetch(labels_, bytes);
        if constexpr (Exposed) prefetch(exposure_, bytes);
    }

private:
    const SegmentProblem& problem_;
    Index limit_;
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
        total_ += widen_and_fold(first_lanes<T>(count) ? values : V{});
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

/// Calls body.operator()<T, Op, Exposed>() for the problem's float type, op and exposure.
template <class Body>
double with_op(const SegmentProblem& problem, const Body& body) {
    return with_float_type(problem.scores.dtype, [&]<class T>(T) {
        const auto maybe_exposed = [&]<class Op>(Op) {
            return problem.exposure ? body.template operator()<T, Op, true>()
                                    : body.template operator()<T, Op, false>();
        };
        switch (problem.op) {
            case SegmentOp::logsumexp:
                return body.template operator()<T, LogSumExp, false>();
            case SegmentOp::softmax:
                return body.template operator()<T, Softmax, false>();
            case SegmentOp::log_softmax:
                return body.template operator()<T, LogSoftmax, false>();
            case SegmentOp::optimal_u:
                return maybe_exposed(OptimalU{});
            case SegmentOp::loss:
                return maybe_exposed(Loss{});
            case SegmentOp::hessian_diagonal:
                return maybe_exposed(HessianDiagonal{});
            default:
                return maybe_exposed(HessianProduct{});
        }
    });
}

}  // namespace
}  // namespace partialmin::kernels

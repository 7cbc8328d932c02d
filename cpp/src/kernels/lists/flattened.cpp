// The flattened loss of an item: v (Y (exp(u + s + log e) - (u + 1) / n) - y s).
//
// All that an item needs of its list is packed in one record, so it costs one cache line.
#include "kernels/base/math.hpp"
#include "kernels/base/numbers.hpp"
#include "kernels/lists/table.hpp"

namespace partialmin::kernels {
namespace {

constexpr int block = 256;

/// u, v Y, v Y / n and v. A negative v marks a list that no row may name.
constexpr int record_size = 4;
constexpr int weight_field = 3;

template <class Body>
PARTIALMIN_INLINE auto with_ids(Numbers list_id, const Body& body) {
    return list_id.dtype == Dtype::int32 ? body(static_cast<const std::int32_t*>(list_id.data))
                                         : body(static_cast<const std::int64_t*>(list_id.data));
}

void tally(Numbers list_id, Numbers labels, Index rows, double* sizes_and_totals) {
    double buffer[block];
    with_ids(list_id, [&](const auto* ids) {
        for (Index first = 0; first < rows; first += block) {
            const Index count = min<Index>(block, rows - first);
            const double* y = fetch(labels.skip(first), count, buffer);
            for (Index i = 0; i < count; ++i) {
                double* pair = sizes_and_totals + Index{ids[first + i]} * 2;
                store(pair, load<double, 2>(pair) + Vec<double, 2>{1, y[i]});
            }
        }
    });
}

/// Four vectors of fields from a vector's worth of records.
template <class T>
PARTIALMIN_INLINE Array<Vec<T>, record_size> unpack_records(const T* records) {
    Array<Vec<T>, record_size> v;
    for (int k = 0; k < record_size; ++k) v[k] = load(records + k * lanes<T>);
    const Array<Vec<T>, record_size> halves = {unzip<0>(v[0], v[1]), unzip<0>(v[2], v[3]),
                                               unzip<1>(v[0], v[1]), unzip<1>(v[2], v[3])};
    return {unzip<0>(halves[0], halves[1]), unzip<0>(halves[2], halves[3]),
            unzip<1>(halves[0], halves[1]), unzip<1>(halves[2], halves[3])};
}

template <class T>
PARTIALMIN_INLINE void pack_records(const Array<Vec<T>, record_size>& fields, T* records) {
    const auto first_even = zip<0>(fields[0], fields[2]);
    const auto first_odd = zip<0>(fields[1], fields[3]);
    const auto last_even = zip<1>(fields[0], fields[2]);
    const auto last_odd = zip<1>(fields[1], fields[3]);
    store(records, zip<0>(first_even, first_odd));
    store(records + lanes<T>, zip<1>(first_even, first_odd));
    store(records + 2 * lanes<T>, zip<0>(last_even, last_odd));
    store(records + 3 * lanes<T>, zip<1>(last_even, last_odd));
}

/// A negative double that is too small for a float has become -0, which would pass for zero.
void restore_negatives(Numbers given, int count, float* narrowed) {
    const auto* values = static_cast<const double*>(given.data);
    for (int i = 0; i < count; ++i) narrowed[i] = values[i * given.stride] < 0 ? -1 : narrowed[i];
}

template <class T>
bool prepare_records(const FlattenedProblem& problem, T* records) {
    using V = Vec<T>;
    T buffers[4][block + lanes<T>];
    Bits<V> all_usable = V{} == V{};
    for (Index first = 0; first < problem.lists; first += block) {
        const auto count = static_cast<int>(min<Index>(block, problem.lists - first));
        const auto open = [&](Numbers numbers, T* buffer) {
            return fetch_padded(numbers.skip(first), count, count == block, buffer);
        };
        const auto open_signed = [&](Numbers numbers, T* buffer) {
            const T* values = open(numbers, buffer);
            if constexpr (std::is_same_v<T, float>) {
                if (numbers.dtype == Dtype::float64) {
                    restore_negatives(numbers.skip(first), count, buffer);
                }
            }
            return values;
        };
        const T* u = open(problem.u, buffers[0]);
        const T* sizes = open(problem.sizes, buffers[1]);
        const T* totals = open_signed(problem.totals, buffers[2]);
        const T* weights =
            problem.list_weights ? open_signed(problem.list_weights, buffers[3]) : nullptr;
        for (int at = 0; at < count; at += lanes<T>) {
            const V size = load(sizes + at);
            const V total = load(totals + at);
            const V weight = weights != nullptr ? load(weights + at) : splat(T{1});
            const V scale = weight * static_cast<T>(problem.scale);
            const V share = scale * total / size;
            const auto usable = (size > 0) & (size <= largest<T>)&(total >= 0) & (weight >= 0) &
                                (total * weight <= largest<T>)&(share <= largest<T>);
            all_usable &= usable | ~first_lanes<T>(count - at);
            pack_records<T>({load(u + at), scale * total, share, usable ? scale : splat(T{-1})},
                            records + (first + at) * record_size);
        }
    }
    return all_true(all_usable);
}

bool prepare(const FlattenedProblem& problem, void* records) {
    return with_float_type(problem.scores.dtype, [&]<class T>(T) {
        return prepare_records(problem, static_cast<T*>(records));
    });
}

bool names_unusable_list(const FlattenedProblem& problem, const void* records) {
    return with_float_type(problem.scores.dtype, [&]<class T>(T) {
        return with_ids(problem.list_id, [&](const auto* ids) {
            const T* weights = static_cast<const T*>(records) + weight_field;
            for (Index row = 0; row < problem.rows; ++row) {
                if (weights[Index{ids[row]} * record_size] < 0) return true;
            }
            return false;
        });
    });
}

template <class V>
struct ItemResults {
    V loss;
    V grad;
    V grad_u;
};

/// `logit` is s + log e. The threshold is infinite unless `has_tangent`.
template <class V>
PARTIALMIN_INLINE ItemResults<V> evaluate_items(const Array<V, record_size>& list, V score, V logit,
                                                V label, V threshold, bool has_tangent) {
    const auto [u, total, share, weight] = list.values;
    const V argument = u + logit;
    const V slope = total == 0 ? V{} : total * exp(min(argument, threshold));
    V rise = slope;
    if (has_tangent) rise *= 1 + max(V{}, argument - threshold);
    // The term that is linear in u may overflow too, but never outgrows this one.
    const V penalty = rise > largest<Scalar<V>> ? rise : rise - share * (u + 1);
    const V reward = weight * label;
    return {(total == 0 ? V{} : penalty) - (reward == 0 ? V{} : reward * score), slope - reward,
            slope - share};
}

/// The logarithms of a block's exposures, followed by a vector's worth of padding.
template <class T>
[[gnu::noinline]] void take_logs(Numbers exposure, int count, T* logs) {
    const T* values = fetch_padded(exposure, count, count == block, logs);
    Bits<Vec<T>> all_normal = Vec<T>{} == Vec<T>{};
    for (int at = 0; at < count; at += lanes<T>) {
        const Vec<T> chance = load(values + at);
        all_normal &= (chance >= smallest_normal<T>)&(chance <= largest<T>);
        store(logs + at, log(chance));
    }
    if (sizeof(T) == 8 || exposure.dtype != Dtype::float64 || all_true(all_normal)) return;
    // Narrowing may have cost an exposure its digits, and its logarithm is in range anyway.
    double wide[block + lanes<double>];
    fetch_padded(exposure, count, false, wide);
    for (int at = 0; at < count; at += lanes<double>) {
        store_doubles<lanes<double>>(logs + at, log(load(wide + at)));
    }
}

/// Each step gathers the records of a later vector of rows, evaluates one vector, and scatters as
/// many of the last block's grad_u. So the random accesses overlap the arithmetic.
template <class T, class Id>
class RowEvaluator {
public:
    RowEvaluator(const FlattenedProblem& problem, const T* records, const Id* ids, Index last,
                 double* list_sums)
        : problem_(problem), records_(records), ids_(ids), last_(last), list_sums_(list_sums) {}

    double run(Index first) {
        for (int ahead = 0; ahead < lead; ++ahead) gather(first + ahead * width, ahead);
        Doubles total{};
        for (Index row = first; row < last_; row += block) {
            const auto count = static_cast<int>(min<Index>(block, last_ - row));
            const Index turn = (row - first) / block;
            T* grad_u = grad_u_[turn % 2];
            const T* pending = row > first && !problem_.sparse ? grad_u_[(turn + 1) % 2] : nullptr;
            if (pending != nullptr && count < block) {
                scatter(row - block, block, pending);
                pending = nullptr;
            }
            total += widen_and_fold(run_block(row, count, grad_u, pending));
            if (problem_.sparse) {
                copy(static_cast<T*>(problem_.grad_u) + row, grad_u, count);
            } else if (row + count == last_) {
                scatter(row, count, grad_u);
            }
        }
        return reduce(total, plus);
    }

private:
    using V = Vec<T>;
    static constexpr int width = lanes<T>;
    static constexpr int steps = block / width;

    /// How many vectors ahead the records are gathered, into a ring with twice as many slots.
    static constexpr int lead = 2;

    /// `pending` is the grad_u of the block before, or null. With it, the block must be whole.
    PARTIALMIN_INLINE V run_block(Index row, int count, T* grad_u, const T* pending) {
        const auto open = [&](Numbers numbers, T* buffer) {
            return fetch_padded(numbers.skip(row), count, count == block, buffer);
        };
        const T* scores = open(problem_.scores, buffers_[0]);
        const T* labels = open(problem_.labels, buffers_[1]);
        const T* logs = problem_.exposure ? buffers_[2] : nullptr;
        if (logs != nullptr) take_logs(problem_.exposure.skip(row), count, buffers_[2]);
        const bool has_tangent = problem_.linear_above <= largest<T>;
        const V threshold =
            splat(has_tangent ? static_cast<T>(problem_.linear_above) : infinity<T>);
        T* grad = static_cast<T*>(problem_.grad) + row;
        T* losses = static_cast<T*>(problem_.losses);
        const Id* ids = ids_ + row;
        const bool prefetches = problem_.lists * record_size * Index{sizeof(T)} > Index{2} << 20 &&
                                row + block + 2 * lookahead + width <= last_;
        V sum{};
        for (int at = 0, turn = 0; at < count; at += width, ++turn) {
            prefetch(scores + at, scan_lead);
            prefetch(labels + at, scan_lead);
            prefetch(grad + at, scan_lead);
            prefetch_values(ids, at + block, width);
            if (prefetches) prefetch_records(ids + at + 2 * lookahead);
            gather(row + at + lead * width, turn + lead);

            const V score = load(scores + at);
            V logit = score;
            if (logs != nullptr) {
                const V own = load(logs + at);
                logit = own == -infinity<T> ? own : score + own;
            }
            const ItemResults<V> results =
                evaluate_items(unpack_records(slot(turn)), score, logit, load(labels + at),
                               threshold, has_tangent);
            sum += results.loss;
            store(grad_u + at, results.grad_u);
            store_first(grad + at, results.grad, count - at);
            if (losses != nullptr) store_first(losses + row + at, results.loss, count - at);
            if (pending != nullptr) scatter_apart(ids - block + turn, pending + turn);
        }
        return sum;
    }

    PARTIALMIN_INLINE T* slot(int turn) { return gathered_[turn & (2 * lead - 1)]; }

    PARTIALMIN_INLINE void prefetch_records(const Id* ids) const {
#pragma GCC unroll 16
        for (int i = 0; i < width; ++i) prefetch(records_ + Index{ids[i]} * record_size);
    }

    /// Blank records make the lanes beyond the last row add nothing.
    PARTIALMIN_INLINE void gather(Index row, int turn) {
        const T* records = records_;
        const Id* ids = ids_;
        T* gathered = slot(turn);
        const auto fetch_record = [&](int i) {
            copy(gathered + i * record_size, records + Index{ids[row + i]} * record_size,
                 record_size);
        };
        if (row + width <= last_) [[likely]] {
#pragma GCC unroll 16
            for (int i = 0; i < width; ++i) fetch_record(i);
        } else {
            for (int k = 0; k < record_size; ++k) store(gathered + k * width, V{});
            for (int i = 0; row + i < last_; ++i) fetch_record(i);
        }
    }

    /// Neighbours may share a list, so far-apart rows take turns, and no sum waits for itself.
    PARTIALMIN_INLINE void scatter_apart(const Id* ids, const T* values) const {
        double* sums = list_sums_;
#pragma GCC unroll 16
        for (int at = 0; at < block; at += steps) sums[ids[at]] += values[at];
    }

    void scatter(Index row, int count, const T* values) const {
        const Id* ids = ids_ + row;
        for (int first = 0; first < steps; ++first) {
            for (int at = first; at < count; at += steps) list_sums_[ids[at]] += values[at];
        }
    }

    const FlattenedProblem& problem_;
    const T* records_;
    const Id* ids_;
    Index last_;
    double* list_sums_;
    alignas(cache_line) T gathered_[2 * lead][width * record_size];
    alignas(cache_line) T grad_u_[2][block];
    alignas(cache_line) T buffers_[3][block + width];
};

double evaluate(const FlattenedProblem& problem, const void* records, Index first, Index last,
                double* list_sums) {
    return with_float_type(problem.scores.dtype, [&]<class T>(T) {
        return with_ids(problem.list_id, [&]<class Id>(const Id* ids) {
            const auto* table = static_cast<const T*>(records);
            return RowEvaluator<T, Id>(problem, table, ids, last, list_sums).run(first);
        });
    });
}

}  // namespace

constinit const Flattened PARTIALMIN_ISA::flattened = {tally, prepare, names_unusable_list,
                                                       evaluate};

}  // namespace partialmin::kernels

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

/// `logit` is s + log e.
template <class V>
PARTIALMIN_INLINE ItemResults<V> evaluate_items(const Array<V, record_size>& list, V score, V logit,
                                                V label, V threshold) {
    const auto [u, total, share, weight] = list.values;
    const V argument = u + logit;
    const V slope = total == 0 ? V{} : total * exp(min(argument, threshold));
    const V rise = slope * (1 + max(V{}, argument - threshold));
    // The term that is linear in u may overflow too, but never outgrows this one.
    const V penalty = rise > largest<Scalar<V>> ? rise : rise - share * (u + 1);
    const V reward = weight * label;
    return {(total == 0 ? V{} : penalty) - (reward == 0 ? V{} : reward * score), slope - reward,
            slope - share};
}

/// Gathers the records of a short stretch of rows, evaluates them, and scatters their grad_u.
/// Each of the two random passes prefetches for the other.
template <class T, class Id, bool Exposed>
class RowEvaluator {
public:
    RowEvaluator(const FlattenedProblem& problem, const T* records, double* list_sums)
        : problem_(problem), records_(records), list_sums_(list_sums) {}

    double run(const Id* ids, Index first, Index last) {
        alignas(cache_line) T buffers[3][block + lanes<T>];
        Doubles total{};
        for (; first < last; first += block) {
            const auto count = static_cast<int>(min<Index>(block, last - first));
            const auto open = [&](Numbers numbers, T* buffer) {
                return fetch_padded(numbers.skip(first), count, count == block, buffer);
            };
            const Inputs inputs{open(problem_.scores, buffers[0]),
                                open(problem_.labels, buffers[1]),
                                Exposed ? open(problem_.exposure, buffers[2]) : nullptr};
            V sum{};
            for (int at = 0; at < count; at += stretch) {
                const Index row = first + at;
                if (row + 2 * stretch <= last) [[likely]] {
                    sum += run_stretch(inputs, at, ids + row, row, Whole{}, ids + row + stretch);
                } else {
                    sum += run_stretch(inputs, at, ids + row, row, min(stretch, count - at),
                                       ids + row);
                }
            }
            total += widen_and_fold(sum);
        }
        return reduce(total, plus);
    }

private:
    using V = Vec<T>;
    static constexpr int stretch = 64;
    using Whole = std::integral_constant<int, stretch>;

    struct Inputs {
        const T* scores;
        const T* labels;
        const T* exposure;
    };

    template <class Count>
    PARTIALMIN_INLINE V run_stretch(Inputs inputs, int offset, const Id* ids, Index row,
                                    Count count, const Id* next_ids) {
        const bool in_order = ids[0] <= ids[count - 1] && ids[count - 1] - ids[0] <= stretch;
        gather(ids, count, !in_order && !problem_.sparse);
        prefetch_values(ids, 2 * block, stretch);
        const V sum = evaluate(inputs, offset, row, count);
        if (problem_.sparse) {
            copy(static_cast<T*>(problem_.grad_u) + row, grad_u_, count);
        } else if (in_order && count == stretch) {
            scatter_in_turns(ids);
        } else {
            scatter(ids, count, next_ids);
        }
        return sum;
    }

    PARTIALMIN_INLINE void gather(const Id* ids, int count, bool prefetch_sums) {
        const T* records = records_;
        const double* sums = list_sums_;
#pragma GCC unroll 4
        for (int i = 0; i < count; ++i) {
            const Index list = ids[i];
            copy(gathered_ + i * record_size, records + list * record_size, record_size);
            if (prefetch_sums) prefetch(sums + list);
        }
        // Blank records make the lanes beyond the last row add nothing.
        for (int i = count * record_size; i % (lanes<T> * record_size) != 0; ++i) gathered_[i] = 0;
    }

    PARTIALMIN_INLINE V evaluate(Inputs inputs, int offset, Index row, int count) {
        const V threshold = splat(static_cast<T>(min<double>(problem_.linear_above, infinity<T>)));
        T* grad = static_cast<T*>(problem_.grad) + row;
        T* losses = static_cast<T*>(problem_.losses);
        V sum{};
        for (int at = 0; at < count; at += lanes<T>) {
            prefetch(inputs.scores + offset + at, scan_lead);
            prefetch(inputs.labels + offset + at, scan_lead);
            prefetch(grad + at, scan_lead);
            const V score = load(inputs.scores + offset + at);
            V logit = score;
            if constexpr (Exposed) {
                const V chance = load(inputs.exposure + offset + at);
                logit = chance == 0 ? splat(-infinity<T>) : score + log(chance);
            }
            const ItemResults<V> results =
                evaluate_items(unpack_records(gathered_ + at * record_size), score, logit,
                               load(inputs.labels + offset + at), threshold);
            sum += results.loss;
            store(grad_u_ + at, results.grad_u);
            store_first(grad + at, results.grad, count - at);
            if (losses != nullptr) store_first(losses + row + at, results.loss, count - at);
        }
        return sum;
    }

    PARTIALMIN_INLINE void scatter(const Id* ids, int count, const Id* next_ids) {
        const T* records = records_;
        double* sums = list_sums_;
#pragma GCC unroll 4
        for (int i = 0; i < count; ++i) {
            sums[ids[i]] += grad_u_[i];
            prefetch(records + Index{next_ids[i]} * record_size);
        }
    }

    /// Neighbours share a list, so far-apart rows take turns, and no sum waits for itself.
    PARTIALMIN_INLINE void scatter_in_turns(const Id* ids) {
        constexpr int apart = 8;
        double* sums = list_sums_;
        prefetch_values(records_, (Index{ids[0]} + 2 * stretch) * record_size, 8 * record_size);
        for (int i = 0; i < apart; ++i) {
#pragma GCC unroll 8
            for (int at = 0; at < stretch; at += apart) sums[ids[at + i]] += grad_u_[at + i];
        }
    }

    const FlattenedProblem& problem_;
    const T* records_;
    double* list_sums_;
    alignas(cache_line) T gathered_[stretch * record_size];
    alignas(cache_line) T grad_u_[stretch];
};

double evaluate(const FlattenedProblem& problem, const void* records, Index first, Index last,
                double* list_sums) {
    return with_float_type(problem.scores.dtype, [&]<class T>(T) {
        return with_ids(problem.list_id, [&]<class Id>(const Id* ids) {
            const auto* table = static_cast<const T*>(records);
            return problem.exposure
                       ? RowEvaluator<T, Id, true>(problem, table, list_sums).run(ids, first, last)
                       : RowEvaluator<T, Id, false>(problem, table, list_sums)
                             .run(ids, first, last);
        });
    });
}

}  // namespace

constinit const Flattened PARTIALMIN_ISA::flattened = {tally, prepare, names_unusable_list,
                                                       evaluate};

}  // namespace partialmin::kernels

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

/// Four vectors of fields, from the records of a vector's worth of ids.
template <class T, class Id>
PARTIALMIN_INLINE Array<Vec<T>, record_size> gather_records(const T* records, const Id* ids) {
    using V = Vec<T>;
    // Each 128-bit block holds a square of rows and fields, which is transposed where it is.
    constexpr int side = 16 / sizeof(T);
    const auto read = [&](int row, int field) __attribute__((always_inline)) {
        return load_blocks<T>(
            [&](int k) { return records + Index{ids[k * side + row]} * record_size + field; });
    };
    const auto split = [](V a, V b) {
        return Array<V, 2>{unzip_within_blocks<0>(a, b), unzip_within_blocks<1>(a, b)};
    };
    if constexpr (side == 2) {
        const auto front = split(read(0, 0), read(1, 0));
        const auto back = split(read(0, 2), read(1, 2));
        return {front[0], front[1], back[0], back[1]};
    } else {
        const auto upper = split(read(0, 0), read(1, 0));
        const auto lower = split(read(2, 0), read(3, 0));
        const auto even = split(upper[0], lower[0]);
        const auto odd = split(upper[1], lower[1]);
        return {even[0], odd[0], even[1], odd[1]};
    }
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

/// The same without a tangent, but with a loss that is not finite where a zero, an infinity or an
/// extreme exponent needs care.
template <class V>
PARTIALMIN_INLINE ItemResults<V> evaluate_plain_items(const Array<V, record_size>& list, V score,
                                                      V logit, V label) {
    const auto [u, total, share, weight] = list.values;
    const V argument = u + logit;
    const V slope = total * exp<ExpDomain::moderate>(argument);
    const V reward = weight * label;
    const V loss = (slope - share * (u + 1)) - reward * score;
    return {max(argument, -argument) < 80 ? loss : splat(infinity<Scalar<V>>), slope - reward,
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

/// Each step prefetches for the lists of a later vector of rows, evaluates one vector, and scatters
/// the grad_u of an earlier one. So the random accesses overlap the arithmetic.
template <class T, class Id>
class RowEvaluator {
public:
    RowEvaluator(const FlattenedProblem& problem, const T* records, const Id* ids, Index last,
                 double* list_sums)
        : problem_(problem), records_(records), ids_(ids), last_(last), list_sums_(list_sums) {}

    double run(Index first) {
        Doubles total{};
        for (Index row = first; row < last_; row += block) {
            const auto count = static_cast<int>(min<Index>(block, last_ - row));
            // Neighbours that share a list would wait for each other's sums.
            const Id span = ids_[row + count - 1] - ids_[row];
            const bool in_order = count == block && 0 <= span && span < block;
            total += widen_and_fold(run_block(row, count, in_order));
            if (problem_.sparse) {
                copy(static_cast<T*>(problem_.grad_u) + row, grad_u_, count);
            } else if (in_order) {
                for (int turn = 0; turn < 16; ++turn) scatter<16, block / 16>(ids_ + row, turn);
            } else {
                const int scattered = max(0, (count - 1) / width + 1 - lag) * width;
                for (int at = scattered; at < count; ++at) scatter<1, 1>(ids_ + row, at);
            }
        }
        return reduce(total, plus);
    }

private:
    using V = Vec<T>;
    static constexpr int width = lanes<T>;
    static constexpr std::uint64_t all_lanes = (1U << width) - 1;

    /// How many vectors behind grad_u is scattered.
    static constexpr int lag = 2;

    /// Records of up to so many bytes in all stay in the second-level cache.
    static constexpr Index near_bytes = Index{256} << 10;

    /// Rows are prefetched so many bytes ahead. Any further, and the records would evict them.
    static constexpr Index stream_lead = 512;

    /// Unless the rows are `in_order`, it scatters all but the last `lag` vectors.
    PARTIALMIN_INLINE V run_block(Index row, int count, bool in_order) {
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
        Id padded_ids[block];
        if (count < block) {
            for (int at = 0; at < block && at < count + width; ++at)
                padded_ids[at] = ids[min(at, count - 1)];
            ids = padded_ids;
        }
        const bool scatters = !problem_.sparse && !in_order;
        const bool prefetches = !in_order && row + block + lookahead <= last_ &&
                                problem_.lists * record_size * Index{sizeof(T)} > near_bytes;
        V sum{};
        auto next_list = gather_records(records_, ids);
        for (int at = 0; at < count; at += width) {
            prefetch(scores + at, stream_lead);
            prefetch(labels + at, stream_lead);
            prefetch(grad + at, stream_lead);
            prefetch_values(ids, at + block / 2, width);
            if (prefetches) prefetch_lists(ids + at + lookahead, scatters);

            const V score = load(scores + at);
            V logit = score;
            if (logs != nullptr) {
                const V own = load(logs + at);
                logit = own == -infinity<T> ? own : score + own;
            }
            const auto list = next_list;
            if (at + width < count) next_list = gather_records(records_, ids + at + width);
            const V label = load(labels + at);
            ItemResults<V> results{};
            if (!has_tangent) results = evaluate_plain_items(list, score, logit, label);
            if (has_tangent || lanes_below(results.loss, splat(infinity<T>)) != all_lanes) {
                results = evaluate_items(list, score, logit, label, threshold);
            }
            sum += keep_first(results.loss, count - at);
            store(grad_u_ + at, results.grad_u);
            store_first(grad + at, results.grad, count - at);
            if (losses != nullptr) store_first(losses + row + at, results.loss, count - at);
            if (scatters && at >= lag * width) scatter<width, 1>(ids, at - lag * width);
        }
        return sum;
    }

    PARTIALMIN_INLINE void prefetch_lists(const Id* ids, bool with_sums) const {
#pragma GCC unroll 16
        for (int i = 0; i < width; ++i) prefetch(records_ + Index{ids[i]} * record_size);
        if (!with_sums) return;
#pragma GCC unroll 16
        for (int i = 0; i < width; ++i) prefetch(list_sums_ + ids[i]);
    }

    /// Adds the grad_u of Count rows of a block, which lie Apart from `first` on.
    template <int Count, int Apart>
    PARTIALMIN_INLINE void scatter(const Id* block_ids, Index first) const {
        double* sums = list_sums_;
        const Id* ids = block_ids + first;
        const T* values = grad_u_ + first;
#pragma GCC unroll 16
        for (int at = 0; at < Count * Apart; at += Apart) sums[ids[at]] += values[at];
    }

    const FlattenedProblem& problem_;
    const T* records_;
    const Id* ids_;
    Index last_;
    double* list_sums_;
    alignas(cache_line) T grad_u_[block];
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

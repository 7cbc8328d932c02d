// Sums of outer products that carry no error beyond that of the vectors themselves.
#include "base/double_double.hpp"
#include "kernels/linalg/tiles.hpp"
#include "kernels/regression/table.hpp"

namespace partialmin::kernels {
namespace {

/// Both ways are exact, so every instruction set gets the same sums.
PARTIALMIN_INLINE Wide<Doubles> multiply(Doubles a, Doubles b) {
    if constexpr (vector_bytes == 16) return exact_product(a, b);
    return {a * b, mul_add(a, b, -(a * b))};
}

/// Calls visit(row, column) for each vector of entries that is kept.
template <class Visitor>
PARTIALMIN_INLINE void for_each_entry(Index size, const Visitor& visit) {
    for (Index at = 0; at < size; at += step) {
        for (Index row = at < size - 1 ? 0 : at; row < size; ++row) visit(row, at);
    }
}

PARTIALMIN_INLINE Wide<Doubles> read(Tile sums, Index row, Index at) {
    return {load(sums[row] + at), load(sums[sums.columns + row] + at)};
}

PARTIALMIN_INLINE void write(Tile sums, Index row, Index at, Wide<Doubles> value) {
    store(sums[row] + at, value.high);
    store(sums[sums.columns + row] + at, value.low);
}

/// For one entry, or a vector of them.
template <class V>
PARTIALMIN_INLINE void step_entries(const MeanStep move, Index size, Index at, double* vector,
                                    double* errors) {
    const auto get = [=](const double* values) {
        V value;
        __builtin_memcpy(&value, values + at, sizeof value);
        return value;
    };
    const auto put = [=](double* values, V value) {
        __builtin_memcpy(values + at, &value, sizeof value);
    };
    const Wide<V> point{get(move.high), get(move.low)};
    const Wide<V> mean{get(move.mean), get(move.mean + size)};
    const V deviation = (point.high - mean.high) + (point.low - mean.low);
    const Wide<V> start = move.starts_at_point ? point : mean;
    const Wide<V> sum = exact_sum(start.high, move.rate * deviation);
    const Wide<V> moved = exact_sum(sum.high, sum.low + start.low);
    put(move.mean, moved.high);
    put(move.mean + size, moved.low);
    put(vector, move.root * deviation);
    // As much of the deviation as a few roundings of the raw value could explain.
    const V distance = abs(deviation);
    put(errors, move.root * min(distance, 4 * epsilon * (abs(point.high) + distance)));
}

void take_step(const MeanStep& move, Index size, double* vector, double* errors) {
    Index at = 0;
    for (; at + step <= size; at += step) step_entries<Doubles>(move, size, at, vector, errors);
    for (; at < size; ++at) step_entries<double>(move, size, at, vector, errors);
}

void add(Tile sums, const double* vector, const double* errors) {
    for_each_entry(sums.columns, [=](Index row, Index at) {
        write(sums, row, at, read(sums, row, at) + multiply(splat(vector[row]), load(vector + at)));
    });
    double* squares = sums[2 * sums.columns];
    for (Index at = 0; at < sums.columns; at += step) {
        store(squares + at, load(squares + at) + load(errors + at) * load(errors + at));
    }
}

void scale(Tile sums, double multiplier) {
    for_each_entry(sums.columns, [=](Index row, Index at) {
        const Wide<Doubles> sum = read(sums, row, at);
        const Wide<Doubles> product = multiply(sum.high, splat(multiplier));
        write(sums, row, at, normalised(product.high, product.low + multiplier * sum.low));
    });
    double* squares = sums[2 * sums.columns];
    for (Index at = 0; at < sums.columns; at += step)
        store(squares + at, multiplier * load(squares + at));
}

void subtract(Tile added, Tile removed, Tile gram) {
    for_each_entry(added.columns, [=](Index row, Index at) {
        const Wide<Doubles> plus = read(added, row, at);
        const Wide<Doubles> minus = read(removed, row, at);
        store(gram[row] + at, (plus.high - minus.high) + (plus.low - minus.low));
    });
}

}  // namespace

constinit const Moments PARTIALMIN_ISA::moments = {take_step, add, scale, subtract};

}  // namespace partialmin::kernels

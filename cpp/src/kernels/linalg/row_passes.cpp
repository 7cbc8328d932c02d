// Passes over the rows of a least-squares problem, one cache-sized tile at a time.
#include "kernels/linalg/grouped_rows.hpp"
#include "kernels/linalg/narrow_gram.hpp"

namespace partialmin::kernels {
namespace {

/// Fills the tile with transform<N>(row, values, shift, offset) of the pieces of each row of A.
/// Calls last(row, b, shift, offset) for the last column.
template <class Width, class Transform, class Last>
PARTIALMIN_INLINE void transform_rows(const Stretch rows, Tile tile, Width width,
                                      Transform transform, Last last) {
    for (Index row = 0; row < rows.rows; ++row) {
        rows.look_ahead(row, width);
        const Code group = rows.codes[row];
        const double* values = rows.a + row * rows.stride;
        double* shift = rows.a_centres.shift(group);
        double* offset = rows.a_centres.offset(group);
        for_each_piece(width, [&]<int N>(Index at) {
            store(tile[row] + at, transform.template operator()<N>(
                                      row, load<double, N>(values + at), shift + at, offset + at));
        });
        tile[row][width] =
            last(row, rows.b[row], rows.b_centres.shift(group), rows.b_centres.offset(group));
    }
}

/// The same, with b treated as A is.
template <class Width, class Transform>
PARTIALMIN_INLINE void transform_rows(const Stretch& rows, Tile tile, Width width,
                                      Transform transform) {
    transform_rows(rows, tile, width, transform, [=](auto... arguments) {
        return transform.template operator()<1>(arguments...);
    });
}

void centre(const Rows& rows, Tile tile) {
    const auto centred = []<int N>(Index, auto raw, double* shift, double* offset) {
        return (raw - load<double, N>(shift)) - load<double, N>(offset);
    };
    StretchReader reader;
    const Stretch stretch = reader.read(rows, tile);
    with_constant<16>(rows.a.columns,
                      [&](auto width) { transform_rows(stretch, tile, width, centred); });
}

/// As much of each centred entry as a few roundings of the raw one could explain.
void keep_rounding(const Rows& rows, Tile tile) {
    const double unit = rows.a.dtype == Dtype::float32 ? __FLT_EPSILON__ : 4 * epsilon;
    const auto rounding = [unit]<int N>(Index, auto raw, double* shift, double* offset) {
        const auto centred = (raw - load<double, N>(shift)) - load<double, N>(offset);
        const auto size = max(raw, -raw) + max(centred, -centred);
        return min(max(centred, -centred), unit * size);
    };
    StretchReader reader;
    transform_rows(reader.read(rows, tile), tile, rows.a.columns, rounding);
}

template <bool IsWeighted>
void shift_and_add_stretch(const Stretch& rows, Tile tile) {
    const double* weights = rows.weights;
    const auto of_a = [=]<int N>(Index row, auto raw, double* shift, double* sum) {
        const auto shifted = raw - load<double, N>(shift);
        store(sum, load<double, N>(sum) + (IsWeighted ? weights[row] * shifted : shifted));
        return shifted;
    };
    const auto of_b = [=](Index row, double raw, const double* shift, double* tally) {
        const double shifted = raw - *shift;
        add_to_tally<IsWeighted>(tally, shifted, IsWeighted ? weights[row] : 1);
        return shifted;
    };
    constexpr int most_unrolled = widest_narrow < 16 ? 16 : 1;  // Narrow rows never come here.
    with_constant<most_unrolled>(
        tile.columns - 1, [&](auto width) { transform_rows(rows, tile, width, of_a, of_b); });
}

/// Shifts the rows, and adds them to their groups' sums.
void shift_and_add(const Rows& rows, Tile tile) {
    StretchReader reader;
    const Stretch stretch = reader.read(rows, tile);
    rows.weights ? shift_and_add_stretch<true>(stretch, tile)
                 : shift_and_add_stretch<false>(stretch, tile);
}

void scale_rows(Tile tile, const double* multipliers) {
    for (Index row = 0; row < tile.rows; ++row) {
        for (Index at = 0; at < tile.columns; at += step) {
            store(tile[row] + at, multipliers[row] * load(tile[row] + at));
        }
    }
}

void scale(const Rows& rows, Tile tile) {
    if (rows.weights) {
        double roots[most_tile_rows];
        convert(rows.weights, tile.rows, roots);
        for (Index row = 0; row < tile.rows; ++row) roots[row] = sqrt(roots[row]) * rows.row_scale;
        scale_rows(tile, roots);
    }
    if (rows.column_scales == nullptr) return;
    for (Index row = 0; row < tile.rows; ++row) {
        for (Index at = 0; at < tile.columns; at += step) {
            store(tile[row] + at, load(rows.column_scales + at) * load(tile[row] + at));
        }
    }
}

using Centring = void (*)(const Rows&, Tile);

PARTIALMIN_INLINE void fill(const Rows& rows, Tile tile, Centring centring) {
    if (rows.codes != nullptr) {
        centring(rows, tile);
    } else {
        pack(rows.a, rows.b, tile);
    }
    scale(rows, tile);
}

template <class Visitor>
PARTIALMIN_INLINE void for_each_tile(const Rows& rows, Tile scratch, Centring centring,
                                     const Visitor& visit) {
    const Index height = min(min(scratch.rows, most_tile_rows), rows.a.rows);
    clear_padding(scratch.slice(0, height));
    for (Index first = 0; first < rows.a.rows; first += height) {
        const Tile tile = scratch.slice(0, min(height, rows.a.rows - first));
        fill(rows.slice(first, tile.rows), tile, centring);
        visit(tile);
    }
}

void add_gram(const Rows& rows, Tile scratch, Tile gram) {
    const Matrix a = rows.a;
    const bool narrow =
        a.columns > 0 && a.columns <= widest_narrow && rows.column_scales == nullptr;
    if (narrow && rows.codes != nullptr)
        return PARTIALMIN_ISA::add_narrow_grouped_gram(rows, scratch, gram);
    const bool readable =
        a.dtype == Dtype::float64 && rows.b.dtype == Dtype::float64 && a.has_adjacent_columns();
    if (!narrow || !readable || rows.weights) {
        // Short tiles let the rows that were prefetched arrive while the last ones are multiplied.
        if (rows.codes != nullptr && a.columns <= 16) scratch.rows = min<Index>(scratch.rows, 48);
        for_each_tile(rows, scratch, shift_and_add, [&](Tile tile) { add_tile_gram(tile, gram); });
        return;
    }
    // Sums of sums keep the rounding of long columns small.
    for (Index first = 0; first < a.rows; first += most_tile_rows) {
        const Rows part = rows.slice(first, min(most_tile_rows, a.rows - first));
        add_narrow_gram(part.a, part.b, gram);
    }
}

/// Adds a line of band' weighted to the border, and returns the terms of targets' weighted.
PARTIALMIN_INLINE Doubles add_border_line(Tile band, Index column, const double* targets,
                                          const double* weighted, double* border) {
    constexpr int vectors = padded(1) / step;
    Doubles sums[step][vectors] = {};
    Doubles squares{};
    const auto add = [&](Index row, int way) __attribute__((always_inline)) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v) {
            sums[way][v] =
                mul_add(splat(weighted[row]), load(band[row] + column + v * step), sums[way][v]);
        }
    };
    Index row = 0;
    for (; row + step <= band.rows; row += step) {
#pragma GCC unroll 8
        for (int way = 0; way < step; ++way) add(row + way, way);
        squares = mul_add(load(targets + row), load(weighted + row), squares);
    }
    for (; row < band.rows; ++row) {
        add(row, 0);
        squares += Doubles{targets[row] * weighted[row]};
    }
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
        Doubles sum{};
#pragma GCC unroll 4
        for (int way = 0; way < step; way += 2) sum += sums[way][v] + sums[way + 1][v];
        store(border + column + v * step, load(border + column + v * step) + sum);
    }
    return squares;
}

void find_border(Tile a, Numbers b, const double* weights, double* border) {
    for (Index at = 0; at <= a.columns; at += padded(1)) {
        for (Index in_line = 0; in_line < padded(1); in_line += step) {
            store(border + at + in_line, Doubles{});
        }
    }
    Doubles squares{};
    double buffer[most_tile_rows];
    double products[most_tile_rows];
    for (Index first = 0; first < a.rows; first += most_tile_rows) {
        const Tile part = a.slice(first, min(most_tile_rows, a.rows - first));
        const double* targets = fetch(b.skip(first), part.rows, buffer);
        const double* weighted = targets;
        if (weights != nullptr) {
            for (Index i = 0; i < part.rows; ++i) products[i] = weights[first + i] * targets[i];
            weighted = products;
        }
        for_each_band(part, [&](Tile band, Index row) {
            for (Index at = 0; at < a.columns; at += padded(1)) {
                const Doubles terms =
                    add_border_line(band, at, targets + row, weighted + row, border);
                if (at == 0) squares += terms;
            }
        });
    }
    border[a.columns] = reduce(squares, plus);
}

template <class Width>
PARTIALMIN_INLINE void finish_centres(Centres of_a, Centres of_b, Index groups, Width width,
                                      Tile scratch, Tile gram, double* totals) {
    for (Index group = 0; group < groups; ++group) totals[group] = of_b.offset(group)[total_weight];
    Index filled = 0;
    double inverses[step];
    double inverse_roots[step];
    for (Index group = 0; group < groups; ++group) {
        const Index lane = group % step;
        if (lane == 0) {
            const Doubles inverse =
                1 / load_first(totals + group, static_cast<int>(min<Index>(groups - group, step)));
            store(inverses, inverse);
            store(inverse_roots, sqrt(inverse));
        }
        if (totals[group] == 0) continue;
        const auto divide = [inverse = inverses[lane], root = inverse_roots[lane]]<int N>(
                                double* sums, double* weighted) {
            const auto values = load<double, N>(sums);
            store(sums, values * inverse);
            store(weighted, values * root);
        };
        double* row = scratch[filled];
        for_each_piece(width, [&]<int N>(Index at) {
            divide.template operator()<N>(of_a.offset(group) + at, row + at);
        });
        divide.template operator()<1>(of_b.offset(group) + sum_of_b, row + width);
        if (++filled < scratch.rows) continue;
        add_tile_gram(scratch, gram);
        filled = 0;
    }
    add_tile_gram(scratch.slice(0, filled), gram);
}

void finish_centres(const Rows& rows, Tile scratch, Tile gram, double* totals) {
    if (rows.a.columns > widest_narrow || rows.a.columns == 0) clear_padding(scratch);
    with_constant<8>(rows.a.columns, [&](auto width) {
        finish_centres(rows.a_centres, rows.b_centres, rows.groups, width, scratch, gram, totals);
    });
}

void add_squared_shifts(const Rows& rows, const double* totals, double* squares) {
    const Index width = rows.a.columns;
    const Centres centres = rows.a_centres;
    for (Index at = 0; at < width; at += step) {
        const auto present = static_cast<int>(min<Index>(width - at, step));
        const auto term = [&](Index group) {
            const Doubles shift = load_first(centres.shift(group) + at, present);
            return totals[group] * shift * shift;
        };
        // Two sums, since one would wait for itself.
        Doubles even = load(squares + at);
        Doubles odd = rows.groups % 2 == 1 ? term(rows.groups - 1) : Doubles{};
        for (Index group = 0; group + 1 < rows.groups; group += 2) {
            even += term(group);
            odd += term(group + 1);
        }
        store(squares + at, even + odd);
    }
}

bool find_intercepts(const Rows& rows, const double* totals, const double* coefficients,
                     double* intercepts) {
    const Index width = rows.a.columns;
    const Centres of_a = rows.a_centres;
    const Centres of_b = rows.b_centres;
    Bits<Doubles> finite = Doubles{} == Doubles{};
    for (Index first = 0; first < rows.groups; first += step) {
        const auto count = static_cast<int>(min<Index>(step, rows.groups - first));
        // A last vector that is not full repeats its last group.
        const auto group_at = [=](int lane) { return first + min(lane, count - 1); };
        Doubles terms[step];
#pragma GCC unroll 8
        for (int i = 0; i < step; ++i) {
            terms[i] = Doubles{*of_b.shift(group_at(i)) + *of_b.offset(group_at(i))};
        }
        for (Index at = 0; at < width; at += step) {
            const auto present = static_cast<int>(min<Index>(width - at, step));
            const Doubles slopes = load_first(coefficients + at, present);
#pragma GCC unroll 8
            for (int i = 0; i < step; ++i) {
                terms[i] -= slopes * (load_first(of_a.shift(group_at(i)) + at, present) +
                                      load_first(of_a.offset(group_at(i)) + at, present));
            }
        }
        const Doubles values =
            load_first(totals + first, count) != 0 ? reduce_each(terms, plus) : Doubles{};
        finite &= abs(values) <= largest<double>;
        store_first(intercepts + first, values, count);
    }
    return all_true(finite);
}

bool find_peaks(const Rows& rows, Tile scratch, double* peaks) {
    Bits<Doubles> finite = Doubles{} == Doubles{};
    for_each_tile(rows, scratch, centre, [&](Tile tile) {
        for (Index at = 0; at < tile.columns; at += step) {
            Doubles peak = load(peaks + at);
            for (Index row = 0; row < tile.rows; ++row) {
                const Doubles size = abs(load(tile[row] + at));
                finite &= size <= largest<double>;
                peak = max(peak, size);
            }
            store(peaks + at, peak);
        }
    });
    return all_true(finite);
}

void add_rounding(const Rows& rows, Tile scratch, double* squares) {
    for_each_tile(rows, scratch, keep_rounding, [&](Tile tile) {
        for (Index at = 0; at < tile.columns; at += step) {
            Doubles sum = load(squares + at);
            for (Index row = 0; row < tile.rows; ++row) {
                sum = mul_add(load(tile[row] + at), load(tile[row] + at), sum);
            }
            store(squares + at, sum);
        }
    });
}

void add_to_triangle(const Rows& rows, Tile scratch, Tile triangle) {
    for_each_tile(rows, scratch, centre, [&](Tile tile) { fold_into_triangle(tile, triangle); });
}

void copy_rows(const Rows& rows, Tile out) {
    clear_padding(out);
    for (Index first = 0; first < out.rows; first += most_tile_rows) {
        const Index count = min(most_tile_rows, out.rows - first);
        fill(rows.slice(first, count), out.slice(first, count), centre);
    }
}

double squared_residual(const Rows& rows, Tile scratch, const double* coefficients) {
    double total = 0;
    for_each_tile(rows, scratch, centre, [&](Tile tile) {
        Doubles squares{};
        for (Index first = 0; first < tile.rows; first += step) {
            Doubles products[step] = {};
            for (Index row = first; row < min(first + step, tile.rows); ++row) {
                Doubles sum{};
                for (Index at = 0; at < tile.columns; at += step) {
                    sum = mul_add(load(tile[row] + at), load(coefficients + at), sum);
                }
                products[row - first] = sum;
            }
            const Doubles residuals = reduce_each(products, plus);
            squares = mul_add(residuals, residuals, squares);
        }
        total += reduce(squares, plus);
    });
    return total;
}

}  // namespace

constinit const RowPasses PARTIALMIN_ISA::row_passes = {add_gram,
                                                        find_border,
                                                        finish_centres,
                                                        add_squared_shifts,
                                                        find_intercepts,
                                                        find_peaks,
                                                        add_rounding,
                                                        add_to_triangle,
                                                        fold_into_triangle,
                                                        copy_rows,
                                                        squared_residual,
                                                        PARTIALMIN_ISA::add_scores,
                                                        PARTIALMIN_ISA::add_windows};

}  // namespace partialmin::kernels

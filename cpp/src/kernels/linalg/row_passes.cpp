// Passes over the rows of a least-squares problem, one cache-sized tile at a time.
#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/groups/centres.hpp"
#include "kernels/linalg/narrow_gram.hpp"
#include "kernels/linalg/scores.hpp"
#include "kernels/linalg/table.hpp"

namespace partialmin::kernels {
namespace {

constexpr Index most_tile_rows = 256;

/// Fills the tile with transform<N>(row, values, shift, offset) of the pieces of each row, and
/// calls after(row) on each.
template <class Width, class Transform, class After>
PARTIALMIN_INLINE void pack_grouped(const Rows& rows, Tile tile, Width width, Transform transform,
                                    const After& after) {
    Matrix a = rows.a;
    if (!a.has_adjacent_columns() || a.dtype != Dtype::float64) {
        pack(a, tile);
        a = {tile.data, Dtype::float64, a.rows, a.columns, tile.stride, 1};
    }
    double buffer[most_tile_rows];
    const double* b = fetch(rows.b.column(0), tile.rows, buffer);
    double* b_centres = rows.b_centres;
    const Code* codes = rows.codes;
    const auto visit = [&](Index row, double* centre) __attribute__((always_inline)) {
        const double* values = static_cast<const double*>(a.data) + row * a.row_stride;
        prefetch_stream(values, a.row_stride, width);
        prefetch(b + row, 8 * cache_line);
        prefetch(b_centres + Index{codes[row + lookahead]} * 2);
        for_each_piece(width, [&]<int N>(Index at) {
            store(tile[row] + at,
                  transform.template operator()<N>(row, load<double, N>(values + at), centre + at,
                                                   centre + width + at));
        });
        double* b_centre = b_centres + Index{codes[row]} * 2;
        tile[row][width] = transform.template operator()<1>(row, b[row], b_centre, b_centre + 1);
        after(row);
    };
    for_each_centre(codes, tile.rows, rows.a_centres, rows.groups, width, visit);
}

template <class Transform>
void pack_grouped(const Rows& rows, Tile tile, Transform transform) {
    with_constant<16>(rows.a.columns, [&](auto width) {
        pack_grouped(rows, tile, width, transform, [](Index) {});
    });
}

void centre(const Rows& rows, Tile tile) {
    pack_grouped(rows, tile, []<int N>(Index, auto raw, double* shift, double* offset) {
        return (raw - load<double, N>(shift)) - load<double, N>(offset);
    });
}

/// As much of each centred entry as a few roundings of the raw one could explain.
void keep_rounding(const Rows& rows, Tile tile) {
    const double unit = rows.a.dtype == Dtype::float32 ? __FLT_EPSILON__ : 4 * epsilon;
    const auto rounding = [unit]<int N>(Index, auto raw, double* shift, double* offset) {
        const auto centred = (raw - load<double, N>(shift)) - load<double, N>(offset);
        const auto size = max(raw, -raw) + max(centred, -centred);
        return min(max(centred, -centred), unit * size);
    };
    pack_grouped(rows, tile, rows.a.columns, rounding, [](Index) {});
}

/// Calls body(weigh), where weigh(row, values) multiplies by the row's weight.
template <class Body>
PARTIALMIN_INLINE void with_weights(const Rows& rows, const Body& body) {
    if (!rows.weights) return body([](Index, auto values) { return values; });
    double buffer[most_tile_rows];
    const double* weights = fetch(rows.weights, rows.a.rows, buffer);
    body([weights](Index row, auto values) { return weights[row] * values; });
}

/// The transform that shifts a row, and adds it to its group's sums.
template <class Weigh>
PARTIALMIN_INLINE auto shifting(Weigh weigh) {
    return [=]<int N>(Index row, auto raw, double* shift, double* sum) {
        const auto shifted = raw - load<double, N>(shift);
        store(sum, load<double, N>(sum) + weigh(row, shifted));
        return shifted;
    };
}

void shift_and_add(const Rows& rows, Tile tile) {
    with_weights(rows, [&](auto weigh) {
        pack_grouped(rows, tile, rows.a.columns, shifting(weigh), [](Index) {});
    });
}

/// Multiplies out each row while later ones are on their way from memory.
template <Index Width, class Weigh>
void shift_and_square(const Rows& rows, Tile tile, Weigh weigh, Tile gram) {
    // A vector cannot be read at once from the pieces that were only just stored.
    constexpr Index lag = 8;
    NarrowGram<Width> sums;
    const auto add = [&](Index row) __attribute__((always_inline)) {
        sums.add(tile[row], tile[row][Width], [&](auto x) { return weigh(row, x); });
    };
    const auto add_earlier = [&](Index row) __attribute__((always_inline)) {
        if (row >= lag) add(row - lag);
    };
    pack_grouped(rows, tile, std::integral_constant<Index, Width>{}, shifting(weigh), add_earlier);
    for (Index row = max<Index>(tile.rows - lag, 0); row < tile.rows; ++row) add(row);
    sums.add_to(gram);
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

void add_narrow_grouped_gram(const Rows& rows, Tile scratch, Tile gram) {
    const Index height = min(scratch.rows, most_tile_rows);
    for (Index first = 0; first < rows.a.rows; first += height) {
        const Tile tile = scratch.slice(0, min(height, rows.a.rows - first));
        const Rows part = rows.slice(first, tile.rows);
        with_weights(part, [&](auto weigh) {
            with_constant<widest_narrow>(rows.a.columns, [&]<class Width>(Width) {
                if constexpr (!std::is_integral_v<Width>) {
                    shift_and_square<Width::value>(part, tile, weigh, gram);
                }
            });
        });
    }
}

void add_gram(const Rows& rows, Tile scratch, Tile gram) {
    const Matrix a = rows.a;
    const bool narrow =
        a.columns > 0 && a.columns <= widest_narrow && rows.column_scales == nullptr;
    if (narrow && rows.codes != nullptr) return add_narrow_grouped_gram(rows, scratch, gram);
    const bool readable =
        a.dtype == Dtype::float64 && rows.b.dtype == Dtype::float64 && a.has_adjacent_columns();
    if (!narrow || !readable || rows.weights) {
        for_each_tile(rows, scratch, shift_and_add, [&](Tile tile) { add_tile_gram(tile, gram); });
        return;
    }
    // Sums of sums keep the rounding of long columns small.
    for (Index first = 0; first < a.rows; first += most_tile_rows) {
        const Rows part = rows.slice(first, min(most_tile_rows, a.rows - first));
        add_narrow_gram(part.a, part.b, gram);
    }
}

void find_border(Tile a, Numbers b, const double* weights, double* border) {
    store(border + vector_start(a.columns), Doubles{});
    for (Index at = 0; at < a.columns; at += step) store(border + at, Doubles{});
    double squares = 0;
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
        for (Index at = 0; at < a.columns; at += step) {
            store(border + at, load(border + at) + combine_rows(part, weighted, at));
        }
        Doubles sum{};
        for (Index i = 0; i < part.rows; i += step) {
            const auto count = static_cast<int>(part.rows - i);
            sum = mul_add(load_first(targets + i, count), load_first(weighted + i, count), sum);
        }
        squares += reduce(sum, plus);
    }
    border[a.columns] = squares;
}

void add_gram_of_sums(const Rows& rows, Numbers totals, Tile scratch, Tile gram) {
    const Index width = rows.a.columns;
    const Matrix a_sums{rows.a_centres + width, Dtype::float64, rows.groups, width, 2 * width, 1};
    const Matrix b_sums{rows.b_centres + 1, Dtype::float64, rows.groups, 1, 2, 1};
    Index first = 0;
    for_each_tile({a_sums, b_sums, {}}, scratch, nullptr, [&](Tile tile) {
        double multipliers[most_tile_rows];
        convert(totals.skip(first), tile.rows, multipliers);
        for (Index row = 0; row < tile.rows; ++row) {
            multipliers[row] = 1 / sqrt(max(multipliers[row], smallest_normal<double>));
        }
        scale_rows(tile, multipliers);
        add_tile_gram(tile, gram);
        first += tile.rows;
    });
}

void add_squared_shifts(const Rows& rows, const double* totals, double* squares) {
    const Index width = rows.a.columns;
    for (Index at = 0; at < width; at += step) {
        Doubles sum = load(squares + at);
        for (Index group = 0; group < rows.groups; ++group) {
            const Doubles shift = load_first(rows.a_centres + 2 * width * group + at,
                                             static_cast<int>(min<Index>(width - at, step)));
            sum += totals[group] * shift * shift;
        }
        store(squares + at, sum);
    }
}

bool find_intercepts(const Rows& rows, const double* coefficients, double* intercepts) {
    const Index width = rows.a.columns;
    Bits<Doubles> finite = Doubles{} == Doubles{};
    for (Index first = 0; first < rows.groups; first += step) {
        const auto count = static_cast<int>(min<Index>(step, rows.groups - first));
        Doubles terms[step] = {};
        for (int i = 0; i < count; ++i) {
            const double* centre = rows.a_centres + 2 * width * (first + i);
            Doubles sum{rows.b_centres[2 * (first + i)] + rows.b_centres[2 * (first + i) + 1]};
            for (Index at = 0; at < width; at += step) {
                const auto present = static_cast<int>(min<Index>(width - at, step));
                sum -=
                    load_first(coefficients + at, present) *
                    (load_first(centre + at, present) + load_first(centre + width + at, present));
            }
            terms[i] = sum;
        }
        const Doubles values = reduce_each(terms, plus);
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

constinit const RowPasses PARTIALMIN_ISA::row_passes = {
    add_gram,           find_border, add_gram_of_sums, add_squared_shifts,
    find_intercepts,    find_peaks,  add_rounding,     add_to_triangle,
    fold_into_triangle, copy_rows,   squared_residual, PARTIALMIN_ISA::add_scores};

}  // namespace partialmin::kernels

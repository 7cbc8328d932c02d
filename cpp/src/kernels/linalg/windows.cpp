// Two cells that lie d places apart share width - d of all the windows of that width. So the Gram
// matrix of the windows' sums, over the width, weighs their product by Bartlett's 1 - d / width.
// A sum changes only where a cell enters or leaves, so the cost does not grow with the width.
#include "kernels/linalg/grouped_rows.hpp"
#include "kernels/linalg/tiles.hpp"

namespace partialmin::kernels {

void PARTIALMIN_ISA::add_windows(Tile cells, const Windows& windows, const Scoring& scoring,
                                 Tile scratch, Tile sums) {
    const Index columns = cells.columns;
    const std::int64_t* places = windows.places;
    double* window = scratch[scratch.rows - 1];
    Index entered = 0;
    Index filled = 0;
    std::int64_t now = 0;
    for (Index left = 0; left < cells.rows;) {
        if (left == entered) {  // Starting afresh leaves the last unit's rounding behind.
            for (Index at = 0; at < columns; at += step) store(window + at, Doubles{});
            now = places[entered];
        }
        for (; entered < cells.rows && places[entered] == now; ++entered) {
            add_multiple(window, 1, cells[entered], columns);
        }
        std::int64_t next = places[left] + windows.width;
        if (entered < cells.rows) next = min(next, places[entered]);
        const double share = static_cast<double>(next - now) / static_cast<double>(windows.width);
        const double root = sqrt(share);
        for (Index at = 0; at < columns; at += step) {
            store(scratch[filled] + at, root * load(window + at) * load(scoring.scales + at));
        }
        for (now = next; left < entered && places[left] + windows.width == now; ++left) {
            add_multiple(window, -1, cells[left], columns);
        }
        if (++filled == scratch.rows - 1 || left == cells.rows) {
            add_squares(scratch.slice(0, filled), scoring.as_triangle, sums);
            filled = 0;
        }
    }
}

}  // namespace partialmin::kernels

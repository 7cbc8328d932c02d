#pragma once

#include <algorithm>

#include "base/dispatch.hpp"
#include "base/interrupt.hpp"
#include "base/thread_pool.hpp"
#include "base/workspace.hpp"
#include "kernels/linalg/table.hpp"

namespace partialmin {

/// Shares passes over the rows of a least-squares problem among threads, each with its own tile.
class RowScan {
public:
    /// How many threads a pass that costs columns^2 per row deserves.
    static int parts_for_rows(Matrix a) {
        const Index columns = a.columns + 1;
        const int parts = parts_for(a.rows * (columns + columns * columns / 32));
        // Each thread fills a square of its own, which must be small beside its rows.
        return parts == 1 ? 1
                          : static_cast<int>(std::clamp<Index>(a.rows / (4 * columns), 1, parts));
    }

    RowScan(Matrix a, int parts, Workspace& workspace)
        : rows_(a.rows), columns_(a.columns + 1), parts_(parts) {
        constexpr Index doubles_in_cache = 2048;
        const Index fitting =
            padded(doubles_in_cache / static_cast<int>(std::min<Index>(padded(columns_), 64)));
        height_ = std::min(rows_, fitting);
        scratch_ = workspace.tile(height_ * parts, columns_);
    }

    [[nodiscard]] int parts() const { return parts_; }
    [[nodiscard]] Index columns() const { return columns_; }
    [[nodiscard]] Tile scratch(int part) const { return scratch_.slice(part * height_, height_); }

    /// Calls pass(slice of rows, scratch, part) until all rows are done, in rounds short enough
    /// to answer an interrupt.
    template <class Pass>
    void run(const kernels::Rows& rows, const Pass& pass) const {
        constexpr Index products_per_round = Index{1} << 28;
        const Index products = (columns_ + 16) * columns_;
        if (parts_ == 1 && rows_ * products < products_per_round) {
            pass(rows, scratch_, 0);
            return;
        }
        const Index round = std::max(products_per_round / products, height_) * parts_;
        for (Index first = 0; first < rows_; first += round) {
            check_interrupt();
            parallel_for(parts_, [&](int part) {
                const Range own = share(std::min(round, rows_ - first), part, parts_);
                pass(rows.slice(first + own.begin, own.size()), scratch(part), part);
            });
        }
    }

private:
    Index rows_;
    Index columns_;
    int parts_;
    Index height_;
    Tile scratch_;
};

}  // namespace partialmin

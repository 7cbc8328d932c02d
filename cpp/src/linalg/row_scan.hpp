#pragma once

#include <algorithm>

#include "base/dispatch.hpp"
#include "base/interrupt.hpp"
#include "base/thread_pool.hpp"
#include "base/workspace.hpp"
#include "kernels/base/table.hpp"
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

    /// Has run() read A from columns that lie apart, as a data frame's do. Its matrix then gives
    /// only the shape, and must have strides of 0.
    void read_from(const Numbers* columns, Workspace& workspace) {
        apart_ = columns;
        gathered_ = workspace.take<double>(parts_ * (columns_ - 1) * gathered_stride);
    }

    /// Null unless the columns lie apart.
    [[nodiscard]] const Numbers* columns_apart() const { return apart_; }

    [[nodiscard]] int parts() const { return parts_; }
    [[nodiscard]] Index columns() const { return columns_; }
    [[nodiscard]] Tile scratch(int part) const { return scratch_.slice(part * height_, height_); }

    /// Calls pass(slice of rows, scratch, part) until all rows are done, in rounds short enough
    /// to answer an interrupt.
    template <class Pass>
    void run(const kernels::Rows& rows, const Pass& pass) const {
        constexpr Index products_per_round = Index{1} << 28;
        const Index products = (columns_ + 16) * columns_;
        if (parts_ == 1 && rows_ * products < products_per_round && apart_ == nullptr) {
            pass(rows, scratch_, 0);
            return;
        }
        const Index round = std::max(products_per_round / products, height_) * parts_;
        for (Index first = 0; first < rows_; first += round) {
            check_interrupt();
            parallel_for(parts_, [&](int part) {
                const Range own = share(std::min(round, rows_ - first), part, parts_);
                const kernels::Rows slice = rows.slice(first + own.begin, own.size());
                if (apart_ == nullptr) return pass(slice, scratch(part), part);
                for (Index row = 0; row < own.size(); row += gathered_rows) {
                    const Index count = std::min(gathered_rows, own.size() - row);
                    pass(gather(slice.slice(row, count), part), scratch(part), part);
                }
            });
        }
    }

private:
    static constexpr Index gathered_rows = 2048;
    static constexpr Index gathered_stride = gathered_rows + 8;  ///< No power of two.

    [[nodiscard]] kernels::Rows gather(kernels::Rows rows, int part) const {
        double* block = gathered_ + part * rows.a.columns * gathered_stride;
        for (Index column = 0; column < rows.a.columns; ++column) {
            active_kernels().scans->to_doubles(apart_[column].skip(rows.first_row), rows.a.rows,
                                               block + column * gathered_stride);
        }
        rows.a = {block, Dtype::float64, rows.a.rows, rows.a.columns, 1, gathered_stride};
        return rows;
    }

    Index rows_;
    Index columns_;
    int parts_;
    Index height_;
    Tile scratch_;
    const Numbers* apart_ = nullptr;
    double* gathered_ = nullptr;
};

}  // namespace partialmin

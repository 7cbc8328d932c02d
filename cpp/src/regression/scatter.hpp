// The scatter matrix of a stream's rows about their groups' means.
//
// Each row that comes or goes changes it by one outer product. Those that came and those that went
// are summed apart, to 32 digits. So squaring costs no accuracy, and the ratio of all that came to
// what is left tells how much the removals have cost.
#pragma once

#include <array>
#include <vector>

#include "base/double_double.hpp"
#include "base/workspace.hpp"

namespace partialmin {

class Scatter {
public:
    enum Side : std::uint8_t { added, removed };

    /// `size` counts the target, which comes last.
    explicit Scatter(Index size);

    /// The padded vector and its rounding errors. Those of a removal must be zeros.
    void add(Side side, const double* vector, const double* errors);

    /// Counts a raw row in, or with a negative weight out, of the squares of the rows held.
    void add_raw_squares(const double* row, double weight);

    /// Raises a column's relative precision to `coarser`, for all the rows held and to come.
    void coarsen(Index column, double coarser);
    void coarsen_to(const Scatter& other);
    [[nodiscard]] double precision(Index column) const { return precisions_[column]; }

    void decay(double multiplier);
    void merge(const Scatter& other);
    void clear();

    /// Whether some column has had over `limit` times as much added as it has left.
    [[nodiscard]] bool has_shrunk_by(double limit) const;

    /// The sum of all the squares that were ever added to a column.
    [[nodiscard]] double throughput(Index column) const { return sums(added)[column][column]; }

    /// The matrix in doubles, without its last column. It has no data if a column is out of range,
    /// or close to its rounding errors.
    [[nodiscard]] Tile gram(Workspace& workspace) const;

    struct Root {
        Tile rows;              ///< Their Gram matrix is the scatter.
        const double* noise;    ///< The norm of the error in each column.
        double kept_shrinkage;  ///< As has_shrunk_by, for the worst direction that is left.
        double lost_shrinkage;  ///< The same for those that were dropped as noise.
    };

    /// By Cholesky's method with pivoting, in O(size^3). It drops only the directions that removals
    /// have drowned, which needs both sums. The solver judges the rank of what is left.
    [[nodiscard]] Root root(Workspace& workspace) const;

    /// For each side: the high parts, the low parts, and the squared errors or the raw squares.
    [[nodiscard]] std::vector<double> store() const;
    bool restore(const std::vector<double>& stored);

private:
    struct alignas(cache_line) Line {
        std::array<double, padded(1)> values;
    };

    [[nodiscard]] Tile sums(Side side) const;
    [[nodiscard]] Wide<double> entry(Side side, Index i, Index j) const;
    [[nodiscard]] double rounding(Index j) const;

    Index size_;
    std::vector<double> precisions_;
    mutable std::vector<Line> lines_;  ///< Tiles have no constant form.
};

}  // namespace partialmin

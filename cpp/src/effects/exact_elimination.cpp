#include "effects/exact_elimination.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "base/hashing.hpp"
#include "base/interrupt.hpp"
#include "effects/bucket_queue.hpp"

namespace partialmin {
namespace {

/// A node's diagonal entry as the elimination goes on, and the size of the terms behind it.
struct Pivot {
    double size = 0;
    double current = 0;
    std::array<double, 4> probes{};  ///< Random vectors that undergo the same elimination.

    [[nodiscard]] double mass() const {
        return std::max(size,
                        std::inner_product(probes.begin(), probes.end(), probes.begin(), 0.0));
    }

    /// The dense test of rank finds the noise of a pivot by a triangular solve, which here would
    /// cost more than the elimination. The probes estimate it instead.
    [[nodiscard]] bool is_rounding() const { return current <= least_pivot * mass(); }

    /// A null direction gets a firm pivot, which keeps rounding errors from growing along it.
    [[nodiscard]] double inverse() const {
        return size > 0 ? 1 / (is_rounding() ? mass() : current) : 0;
    }
};

/// Left-looking, with lazy degrees: the queue holds lower bounds, and a node's degree is found only
/// when it comes up. So a hub costs next to nothing until its neighbours have gone.
class ExactElimination {
public:
    ExactElimination(SparseView matrix, const double* sizes, SparseCholesky& cholesky)
        : matrix_(matrix),
          cholesky_(cholesky),
          queue_(matrix.size),
          pivots_(matrix.size),
          marks_(matrix.size),
          is_absorbed_(matrix.size),
          latest_entries_(matrix.size, -1),
          latest_unabsorbed_(matrix.size, -1),
          sum_(matrix.size) {
        for (Code node = 0; node < matrix.size; ++node) {
            Pivot& pivot = pivots_[node];
            pivot.size = sizes[node];
            Code degree = 0;
            for (Index at = matrix.offsets[node]; at < matrix.offsets[node + 1]; ++at) {
                if (matrix.columns[at] == node) {
                    pivot.current = matrix.values[at];
                } else {
                    ++degree;
                }
            }
            std::uint64_t bits = hash_of(node + Index{1});
            for (double& probe : pivot.probes) {
                bits = hash_of(static_cast<Index>(bits));
                probe =
                    std::sqrt(pivot.size) * 0x1p-63 * static_cast<double>(static_cast<Index>(bits));
            }
            queue_.insert(node, degree);
        }
    }

    void run(Index most_steps, Index most_entries) {
        for (Index left = matrix_.size, tries = 0; left > 0; ++tries) {
            if (tries % 256 == 0) check_interrupt();
            const Code node = queue_.pop();
            const Index bound = queue_.key(node);
            const bool is_affordable = bound * bound / 3 <= (most_steps - steps_) / left;
            if (!is_affordable || steps_ > most_steps || cholesky_.entries() > most_entries) break;
            const Index degree = find_degree(node);
            if (degree > bound + bound / 32) {
                queue_.insert(node, static_cast<Code>(degree));
                continue;
            }
            find_column(node);
            eliminate(node);
            --left;
        }
        std::ranges::transform(pivots_, cholesky_.inverse_diagonal.begin(), &Pivot::inverse);
    }

private:
    /// Where an entry of the triangle lies, and the entry before it in the same row.
    struct Link {
        Index previous;
        Index previous_unabsorbed;
        Code column;
    };

    /// A column whose pattern lies within a later one's is absorbed, and need not be read here.
    Index find_degree(Code node) {
        if (pivots_[node].is_rounding()) return 0;
        Index degree = 0;
        const Index mark = marks_[node] = ++steps_;
        const auto count_new = [&](const Code* rows, const Index* offsets) {
            for (const Code row : std::span(rows + offsets[0], rows + offsets[1])) {
                degree += marks_[row] < mark ? 1 : 0;
                marks_[row] = std::max(marks_[row], mark);
            }
            steps_ += offsets[1] - offsets[0];
        };
        count_new(matrix_.columns, matrix_.offsets + node);
        for (Index* entry = &latest_unabsorbed_[node]; *entry >= 0;) {
            Link& link = links_[*entry];
            if (is_absorbed_[link.column]) {
                *entry = link.previous_unabsorbed;
            } else {
                count_new(cholesky_.lower.columns.data(), &cholesky_.lower.offsets[link.column]);
                entry = &link.previous_unabsorbed;
            }
        }
        return degree;
    }

    void find_column(Code node) {
        column_.clear();
        if (pivots_[node].is_rounding()) return;
        for (Index at = matrix_.offsets[node]; at < matrix_.offsets[node + 1]; ++at) {
            sum_.add(matrix_.columns[at], matrix_.values[at]);
        }
        steps_ += matrix_.offsets[node + 1] - matrix_.offsets[node];
        const SparseMatrix& lower = cholesky_.lower;
        for (Index entry = latest_entries_[node]; entry >= 0; entry = links_[entry].previous) {
            const Code k = links_[entry].column;
            is_absorbed_[k] = true;
            const double multiple = -lower.values[entry] * pivots_[cholesky_.pivots[k]].current;
            for (Index at = lower.offsets[k]; at < lower.offsets[k + 1]; ++at) {
                sum_.add(lower.columns[at], multiple * lower.values[at]);
            }
            steps_ += lower.offsets[k + 1] - lower.offsets[k];
        }
        sum_.drain([&](Code row, double value) {
            if (row != node && marks_[row] != gone) column_.emplace_back(row, value);
        });
    }

    void eliminate(Code node) {
        const Pivot pivot = pivots_[node];
        SparseMatrix& lower = cholesky_.lower;
        for (const auto& [row, value] : column_) {
            const double multiple = value / pivot.current;
            Pivot& later = pivots_[row];
            later.current -= multiple * value;
            for (std::size_t k = 0; k < pivot.probes.size(); ++k) {
                later.probes[k] -= multiple * pivot.probes[k];
            }
            links_.push_back({std::exchange(latest_entries_[row], cholesky_.entries()),
                              std::exchange(latest_unabsorbed_[row], cholesky_.entries()),
                              static_cast<Code>(cholesky_.pivots.size())});
            lower.columns.push_back(row);
            lower.values.push_back(multiple);
            queue_.remove(row);
            queue_.insert(row, std::max(queue_.key(row), static_cast<Code>(column_.size())) - 1);
        }
        lower.offsets.push_back(cholesky_.entries());
        cholesky_.pivots.push_back(node);
        cholesky_.nullity += pivot.size > 0 && pivot.is_rounding() ? 1 : 0;
        marks_[node] = gone;
    }

    SparseView matrix_;
    SparseCholesky& cholesky_;
    BucketQueue queue_;
    std::vector<Pivot> pivots_;
    static constexpr Index gone = INT64_MAX;
    std::vector<Index> marks_;  ///< When find_degree last met each node, or `gone`.
    std::vector<bool> is_absorbed_;
    std::vector<Index> latest_entries_;
    std::vector<Index> latest_unabsorbed_;
    std::vector<Link> links_;
    SparseSum sum_;
    std::vector<std::pair<Code, double>> column_;
    Index steps_ = 0;
};

}  // namespace

SparseCholesky eliminate_exactly(SparseView matrix, const double* sizes, Index most_steps,
                                 Index most_entries) {
    SparseCholesky cholesky;
    cholesky.inverse_diagonal.resize(matrix.size);
    ExactElimination(matrix, sizes, cholesky).run(most_steps, most_entries);
    return cholesky;
}

}  // namespace partialmin

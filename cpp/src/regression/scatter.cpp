#include "regression/scatter.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/dispatch.hpp"
#include "base/interrupt.hpp"
#include "base/values.hpp"
#include "kernels/linalg/table.hpp"
#include "kernels/regression/table.hpp"

namespace partialmin {
namespace {

/// The relative error of the vectors that are added, squared.
constexpr double squared_error = 64 * epsilon * epsilon;

/// Sums below this are close to underflow, as are those of a column that has decayed away.
constexpr double underflow = 1e-300;

/// A symmetric matrix from which columns are eliminated one by one.
struct Remainder {
    Wide<double>* entries;
    Index size;

    [[nodiscard]] Wide<double>& at(Index i, Index j) const {
        return entries[std::max(i, j) * size + std::min(i, j)];
    }

    void eliminate(Index pivot, const Index* first, const Index* last) const {
        if (!(at(pivot, pivot).high > 0)) return;
        for (const Index* i = first; i != last; ++i) {
            const Wide<double> ratio = at(*i, pivot) / at(pivot, pivot);
            for (const Index* j = first; j <= i; ++j)
                at(*i, *j) = at(*i, *j) - ratio * at(*j, pivot);
        }
    }
};

}  // namespace

Scatter::Scatter(Index size)
    : size_(size),
      precisions_(size, epsilon),
      lines_(2 * (2 * size + 1) * padded(size) / padded(1)) {}

Tile Scatter::sums(Side side) const {
    const Tile both{reinterpret_cast<double*>(lines_.data()), 0, size_, padded(size_)};
    return both.slice(side * (2 * size_ + 1), 2 * size_ + 1);
}

Wide<double> Scatter::entry(Side side, Index i, Index j) const {
    const Tile tile = sums(side);
    if (i < j) std::swap(i, j);
    return {tile[i][j], tile[size_ + i][j]};
}

/// Errors cannot be taken back, since a row does not leave at the deviation at which it came. So
/// this is the lesser of two bounds: all the errors that came, and those that the rows held allow.
inline double Scatter::rounding(Index j) const {
    const double raw_squares = std::max(sums(removed)[2 * size_][j], 0.0);
    const double coarse = precisions_[j] > epsilon ? precisions_[j] : 0;
    return std::min(sums(added)[2 * size_][j], 16 * epsilon * epsilon * raw_squares) +
           coarse * coarse * raw_squares + underflow;
}

void Scatter::coarsen(Index column, double coarser) {
    precisions_[column] = std::max(precisions_[column], coarser);
}

void Scatter::coarsen_to(const Scatter& other) {
    for (Index j = 0; j < size_; ++j) coarsen(j, other.precision(j));
}

void Scatter::add_raw_squares(const double* row, double weight) {
    double* __restrict raw_squares = sums(removed)[2 * size_];
    for (Index j = 0; j < size_; ++j) raw_squares[j] += weight * row[j] * row[j];
}

void Scatter::add(Side side, const double* vector, const double* errors) {
    active_kernels().moments->add(sums(side), vector, errors);
}

void Scatter::decay(double multiplier) {
    active_kernels().moments->scale(sums(added), multiplier);
    for (Index j = 0; j < size_; ++j) sums(removed)[2 * size_][j] *= multiplier;
}

void Scatter::merge(const Scatter& other) {
    coarsen_to(other);
    for (const Side side : {added, removed}) {
        const Tile own = sums(side);
        const Tile theirs = other.sums(side);
        for (Index j = 0; j < size_; ++j) {
            for (Index i = 0; i < size_; ++i) {
                const Wide<double> sum = Wide<double>{own[i][j], own[size_ + i][j]} +
                                         Wide<double>{theirs[i][j], theirs[size_ + i][j]};
                own[i][j] = sum.high;
                own[size_ + i][j] = sum.low;
            }
            own[2 * size_][j] += theirs[2 * size_][j];
        }
    }
}

void Scatter::clear() {
    std::fill(lines_.begin(), lines_.end(), Line{});
}

bool Scatter::has_shrunk_by(double limit) const {
    const Tile came = sums(added);
    const Tile went = sums(removed);
    bool shrunk = false;
    for (Index j = 0; j < size_; ++j) shrunk |= came[j][j] > limit * (came[j][j] - went[j][j]);
    return shrunk;
}

Tile Scatter::gram(Workspace& workspace) const {
    const Tile gram = workspace.tile(size_, size_);
    active_kernels().moments->subtract(sums(added), sums(removed), gram);
    bool clear = true;
    for (Index j = 0; j < size_; ++j) {
        clear &= kernels::is_safe_square(gram[j][j]) && gram[j][j] > 1e8 * rounding(j);
    }
    return clear ? gram : Tile{};
}

Scatter::Root Scatter::root(Workspace& workspace) const {
    const Remainder left{workspace.take<Wide<double>>(size_ * size_), size_};
    const Remainder came{workspace.take<Wide<double>>(size_ * size_), size_};
    auto* noise = workspace.take<double>(size_);
    auto* order = workspace.take<Index>(size_);
    std::iota(order, order + size_, 0);
    bool has_removals = false;
    for (Index i = 0; i < size_; ++i) {
        for (Index j = 0; j <= i; ++j) {
            came.at(i, j) = entry(added, i, j);
            left.at(i, j) = entry(added, i, j) - entry(removed, i, j);
        }
        const double went = entry(removed, i, i).high;
        const bool is_residue = left.at(i, i).high <= 8 * epsilon * went;
        noise[i] = std::sqrt(rounding(i) + squared_error * went + (is_residue ? went : 0));
        has_removals |= went > 0;
    }

    Root root{workspace.zero_tile(size_, size_), noise, 0, 0};
    const auto share_left = [&](Index j) {
        return left.at(j, j).high / std::max(entry(added, j, j).high, 1e-300);
    };
    for (Index done = 0; done < size_; ++done) {
        if (size_ - done > 64) check_interrupt();
        if (done < size_ - 1) {
            std::swap(order[done],
                      *std::ranges::max_element(order + done, order + size_ - 1, {}, share_left));
        }
        const Index j = order[done];
        const double pivot = left.at(j, j).high;
        const double all = entry(added, j, j).high;
        // Errors of the vectors meet whatever they had in this direction, removed or not.
        const double passed = has_removals ? std::max(came.at(j, j).high, 0.0) : 0;
        const double doubt =
            underflow + squared_error * all + 8 * epsilon * std::sqrt(all) * std::sqrt(passed);
        const double shrinkage = passed / std::max({pivot, squared_error * all, 1e-300});
        double& worst = pivot > doubt ? root.kept_shrinkage : root.lost_shrinkage;
        worst = std::max(worst, shrinkage);
        if (!(pivot > doubt)) continue;
        for (Index at = done; at < size_; ++at) {
            root.rows[done][order[at]] = left.at(j, order[at]).high / std::sqrt(pivot);
        }
        left.eliminate(j, order + done + 1, order + size_);
        if (has_removals) came.eliminate(j, order + done + 1, order + size_);
    }
    return root;
}

std::vector<double> Scatter::store() const {
    std::vector<double> stored;
    for (const Side side : {added, removed}) {
        for (const auto part : {&Wide<double>::high, &Wide<double>::low}) {
            for (Index i = 0; i < size_; ++i) {
                for (Index j = 0; j < size_; ++j) stored.push_back(entry(side, i, j).*part);
            }
        }
        stored.insert(stored.end(), sums(side)[2 * size_], sums(side)[2 * size_] + size_);
    }
    return stored;
}

bool Scatter::restore(const std::vector<double>& stored) {
    const Index rows = 2 * (2 * size_ + 1);
    if (std::ssize(stored) != rows * size_) return false;
    for (Index row = 0; row < rows; ++row)
        std::copy_n(&stored[row * size_], size_, sums(added)[row]);
    return true;
}

}  // namespace partialmin

// Coordinate descent on the data in float32, to guess which variables are not 0 at the optimum.
//
// A sweep costs O(mk), and the Gram matrix O(mk^2), of which the half of the columns that are in
// use need only a quarter. A wrong guess costs time, but no accuracy: it only fills a shortlist.
#include "base/interrupt.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/nnls/feasibility.hpp"
#include "kernels/nnls/wide.hpp"

namespace partialmin::kernels {
namespace {

/// Columns are read and written in stretches of this many floats.
constexpr Index stretch = 32;

class Sweeps {
public:
    Sweeps(const MeasuredRows& data, const Settings& settings, Workspace& workspace)
        : data_(data),
          settings_(settings),
          size_(data.a.columns),
          height_((data.a.rows + stretch - 1) / stretch * stretch),
          stride_(height_ + stretch / 2),
          columns_(workspace.take<float>((size_ + 1) * stride_)),
          residual_(columns_ + size_ * stride_),
          x_(workspace.zeros<double>(size_)),
          distances_(workspace.take<double>(size_)),
          band_(workspace.zero_tile(size_ + 1, stretch)) {}

    bool guess(Index most_in_use, bool* is_likely) {
        read();
        double last_gain = infinity<double>;
        for (Index sweeps = 0; sweeps < 4 + size_ / 48; ++sweeps) {
            const Progress progress = sweep();
            // If the steps shrink slowly, they say nothing of how far there is to go.
            if (progress.in_use > most_in_use || !(progress.gain <= last_gain / 2)) return false;
            last_gain = progress.gain;
            Index likely = 0;
            for (Index j = 0; j < size_; ++j) {
                is_likely[j] = x_[j] != 0 || distances_[j] <= progress.longest_step;
                likely += is_likely[j] ? 1 : 0;
            }
            if (likely - progress.in_use <= 8 + size_ / 32) return true;
        }
        return false;
    }

private:
    /// Like the distances, steps are measured by how far they move the fitted values.
    struct Progress {
        Index in_use = 0;
        double longest_step = 0;
        double gain = 0;  ///< The sum of the squared steps.
    };

    /// Every column of [A b] gets a norm of 1, so that it is within the range of floats.
    void read() {
        const Matrix a = data_.a;
        for (Index first = 0; first < a.rows; first += stretch) {
            const Index rows = min(stretch, a.rows - first);
            pack({a.row(first).data, a.dtype, size_, rows, a.column_stride, a.row_stride}, band_);
            copy(band_[size_], data_.target + first, rows);
            double roots[stretch] = {};
            for (Index i = 0; i < rows; ++i) {
                roots[i] = data_.weights != nullptr ? sqrt(data_.weights[first + i]) : 1;
            }
            for (Index j = 0; j <= size_; ++j) {
                const double scale = 1 / (j < size_ ? data_.norms[j] : data_.target_norm);
                for (Index at = 0; at < stretch; at += step) {
                    const Doubles entry = load(band_[j] + at) * load(roots + at) * scale;
                    // Subnormal products would be slow.
                    store_doubles<step>(columns_ + j * stride_ + first + at,
                                        abs(entry) > 1e-12 ? entry : Doubles{});
                }
            }
        }
    }

    [[nodiscard]] double correlate(const float* column) const {
        constexpr int ways = stretch / lanes<float>;
        Vec<float> sums[ways] = {};
        for (Index first = 0; first < height_; first += stretch) {
            for (int way = 0; way < ways; ++way) {
                const Index at = first + Index{way} * lanes<float>;
                sums[way] = mul_add(load(column + at), load(residual_ + at), sums[way]);
            }
        }
        for (int way = 1; way < ways; ++way) sums[0] += sums[way];
        return reduce(sums[0], plus);
    }

    void add_to_residual(float factor, const float* column) {
        for (Index at = 0; at < height_; at += lanes<float>) {
            store(residual_ + at, mul_add(splat(factor), load(column + at), load(residual_ + at)));
        }
    }

    Progress sweep() {
        check_interrupt();
        Progress progress;
        for (Index j = 0; j < size_; ++j) {
            const float* column = columns_ + j * stride_;
            const double norm = data_.norms[j];
            const double unit = data_.target_norm / norm;
            const double ridge = settings_.l2 != nullptr ? settings_.l2[j] / (norm * norm) : 0;
            const double l1 = settings_.l1 != nullptr ? settings_.l1[j] / (norm * norm) : 0;
            const double pull = x_[j] * (1 - ridge) + unit * correlate(column);
            const double x = clamp(pull - min(max(pull, -l1), l1), settings_, j);
            const double change = (x - x_[j]) / unit;
            if (change != 0) add_to_residual(static_cast<float>(-change), column);
            x_[j] = x;
            distances_[j] = min(settings_.upper[j] > 0 ? l1 - pull : infinity<double>,
                                settings_.lower[j] < 0 ? l1 + pull : infinity<double>) /
                            unit;
            progress.in_use += x != 0 ? 1 : 0;
            progress.longest_step = max(progress.longest_step, abs(change));
            progress.gain += change * change;
        }
        return progress;
    }

    const MeasuredRows& data_;
    const Settings& settings_;
    Index size_;
    Index height_;
    Index stride_;  ///< An odd number of cache lines.
    float* columns_;
    float* residual_;
    double* x_;
    double* distances_;  ///< How far each variable at 0 was from leaving it.
    Tile band_;          ///< A stretch of each column.
};

}  // namespace

bool PARTIALMIN_ISA::guess_support(const MeasuredRows& data, const Settings& settings,
                                   Index most_in_use, bool* is_likely, Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    return Sweeps(data, settings, workspace).guess(most_in_use, is_likely);
}

}  // namespace partialmin::kernels

// Coordinate descent on a bounded quadratic. A step costs one row of H.
#include "kernels/base/simd.hpp"
#include "kernels/optimize/table.hpp"

namespace partialmin::kernels {
namespace {

class Descent {
public:
    Descent(const CoordinateProblem& problem, Workspace& workspace)
        : problem_(problem),
          size_(problem.size),
          x_(padded_copy(problem.x, workspace)),
          gradient_(padded_copy(problem.gradient, workspace)),
          lower_(padded_copy(problem.lower, workspace)),
          upper_(padded_copy(problem.upper, workspace)),
          diagonal_(workspace.zeros<double>(padded(size_))),
          inverses_(workspace.zeros<double>(padded(size_))) {
        for (Index j = 0; j < size_; ++j) {
            diagonal_[j] = problem.h[j * size_ + j];
            inverses_[j] = diagonal_[j] > 0 ? 1 / diagonal_[j] : 0;
            target_norm_ = max(target_norm_, abs(problem.c[j]) * sqrt(inverses_[j]));
        }
    }

    double sweep() {
        double gain = 0;
        for (Index turn = 0; turn < size_; ++turn) gain += move(problem_.greedy ? best() : turn);
        return gain;
    }

    [[nodiscard]] bool is_within_tolerance() const {
        Doubles terms{};
        Doubles steepest{};
        for (Index at = 0; at < size_; at += step) {
            const Doubles x = load(x_ + at);
            const Doubles slope = load(gradient_ + at);
            const auto is_open = slope > 0 ? x > load(lower_ + at) : x < load(upper_ + at);
            terms += sqrt(load(diagonal_ + at)) * abs(x);
            steepest = max(steepest, is_open ? abs(slope) * sqrt(load(inverses_ + at)) : Doubles{});
        }
        return !(reduce(steepest, larger) >
                 problem_.tolerance * (target_norm_ + reduce(terms, plus)));
    }

    void finish() const {
        copy(problem_.x, x_, size_);
        copy(problem_.gradient, gradient_, size_);
    }

private:
    double* padded_copy(const double* values, Workspace& workspace) const {
        auto* result = workspace.zeros<double>(padded(size_));
        copy(result, values, size_);
        return result;
    }

    template <class V>
    struct Step {
        V target;
        V change;
        V gain;
    };

    template <int N>
    [[nodiscard]] PARTIALMIN_INLINE Step<Vec<double, N>> step_at(Index at) const {
        const auto get = [at](const double* values) { return load<double, N>(values + at); };
        const auto target =
            min(max(get(x_) - get(gradient_) * get(inverses_), get(lower_)), get(upper_));
        const auto change = target - get(x_);
        return {target, change, -change * (get(gradient_) + 0.5 * get(diagonal_) * change)};
    }

    /// The variable whose step gains most, which does not depend on units.
    [[nodiscard]] Index best() const {
        Doubles most{};
        Doubles where{};
        for (Index at = 0; at < size_; at += step) {
            const Doubles gain = step_at<step>(at).gain;
            where = gain > most ? lane_numbers() + static_cast<double>(at) : where;
            most = max(most, gain);
        }
        return static_cast<Index>(reduce(most == reduce(most, larger) ? where : Doubles{}, larger));
    }

    double move(Index j) {
        const auto [target, change, gain] = step_at<1>(j);
        if (change == 0) return 0;
        x_[j] = target;
        const double* row = problem_.h + j * size_;
        const Doubles multiplier = splat(change);
        const Index whole = vector_start(size_);
        double* gradient = gradient_;
        for (Index at = 0; at < whole; at += step) {
            store(gradient + at, mul_add(multiplier, load(row + at), load(gradient + at)));
        }
        if (whole < size_) {
            const Doubles rest = load_first(row + whole, static_cast<int>(size_ - whole));
            store(gradient + whole, mul_add(multiplier, rest, load(gradient + whole)));
        }
        return max(gain, 0.0);
    }

    const CoordinateProblem& problem_;
    Index size_;
    double* x_;
    double* gradient_;
    double* lower_;
    double* upper_;
    double* diagonal_;
    double* inverses_;
    double target_norm_ = 0;
};

Index descend(const CoordinateProblem& problem, Index most, double* gains, Workspace& workspace) {
    Descent descent(problem, workspace);
    Index sweeps = 0;
    while (sweeps < most && !descent.is_within_tolerance()) gains[sweeps++] = descent.sweep();
    descent.finish();
    return sweeps;
}

}  // namespace

constinit const Coordinates PARTIALMIN_ISA::coordinates = {descend};

}  // namespace partialmin::kernels

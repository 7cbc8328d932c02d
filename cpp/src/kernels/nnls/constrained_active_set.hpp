// The safe way to the optimum under linear rows and l1: a primal active-set method that allows any
// rank, conditioning and units, and any number of rows through one point.
//
// The held rows decide the basic variables. Between steps, x minimises the objective over the other
// free ones, whose images are independent. A step releases the held quantity with the steepest
// slope, and moves the free variables along so that they stay optimal, until the slope is gone or
// an edge is met. The objective never rises, and x is always feasible.
//
// A step costs O(mk + rows k). One that changes the basis factorises the free columns anew, so no
// error builds up where it could make a dependent row look independent.
#pragma once

#include "kernels/nnls/certificate.hpp"
#include "kernels/nnls/images.hpp"
#include "kernels/nnls/working_set.hpp"

namespace partialmin::kernels {
namespace {

class ConstrainedActiveSet {
public:
    ConstrainedActiveSet(const Objective& objective, const Region& region, const Settings& settings,
                         Workspace& workspace)
        : objective_(objective),
          region_(region),
          settings_(settings),
          size_(region.size()),
          images_(objective, workspace),
          set_(region, positive_norms(workspace), workspace),
          certificate_(region, workspace),
          gradient_(Scaled::zeros(size_, workspace)),
          residual_(workspace.take<double>(images_.length())),
          image_(workspace.take<double>(images_.length())),
          components_(workspace.take<double>(size_)),
          responses_(workspace.take<double>(size_)),
          is_skipped_(workspace.zeros<bool>(region.quantities())) {}

    void solve(Solution& solution) {
        set_.start(is_near(settings_.start) ? settings_.start : nullptr);
        Status status = settle();
        while (status == Status::optimal) {
            const Release release = steepest();
            if (release.quantity == no_column && !set_.become_strict()) break;
            status = release.quantity == no_column ? settle() : try_to_move(release);
        }
        solution.iterations = iterations_;
        solution.status = status;
        if (status == Status::infeasible) return report_conflict(solution);

        find_multipliers();
        images_.find_image(set_.x().values, -1, residual_);
        images_.find_gradient(residual_, gradient_.values);
        for (Index j = 0; j < size_; ++j) gradient_.values[j] += linear(j);
        report(gradient_.values, solution);
        // A doubtful point must never pass for an optimum.
        if (status == Status::optimal && solution.kkt > 1e-7)
            solution.status = Status::iteration_limit;
    }

    /// After solve(), for a gradient at x from a better source than the objective.
    void report(const double* gradient, Solution& solution) {
        const Scaled multipliers = set_.multipliers();
        certificate_.check(
            {x(), gradient, gradient_.scales, multipliers.values, multipliers.scales});
        certificate_.report(solution);
    }

private:
    [[nodiscard]] const double* x() const { return set_.x().values; }

    /// The direction in which a quantity moves while the free variables stay optimal.
    struct Probe {
        double distance;   ///< The norm of its image.
        double own_noise;  ///< The error of that, before the free variables follow.
        double noise;
        double flat_below;  ///< A distance up to this cannot be told from 0.

        [[nodiscard]] bool is_flat() const { return !(distance > flat_below); }
    };

    [[nodiscard]] double linear(Index j) const {
        return objective_.linear != nullptr ? objective_.linear[j] : 0;
    }

    /// A column of zeros counts as lighter than any other.
    const double* positive_norms(Workspace& workspace) const {
        const double* plain = images_.norms();
        double lightest = infinity<double>;
        for (Index j = 0; j < size_; ++j)
            lightest = plain[j] > 0 ? min(lightest, plain[j]) : lightest;
        double* norms = workspace.take<double>(size_);
        for (Index j = 0; j < size_; ++j)
            norms[j] = max(plain[j], lightest < infinity<double> ? lightest / 16 : 1);
        return norms;
    }

    /// Coming back from far away would cost digits, which no warm start is worth.
    [[nodiscard]] bool is_near(const double* guess) const {
        if (guess == nullptr) return false;
        double expected = images_.norms()[size_];
        double given = 0;
        for (Index q = 0; q < region_.quantities(); ++q) {
            expected += set_.norm(q) * abs(region_.clamp(q, 0));
            if (q >= size_) continue;
            expected += abs(linear(q)) / set_.norm(q);
            given += set_.norm(q) * abs(region_.clamp(q, guess[q]));
        }
        return given <= 1e3 * expected;
    }

    /// The size of the terms in the residual.
    [[nodiscard]] double magnitude() const {
        return images_.norms()[size_] + absolute_dot(images_.norms(), set_.x().scales, size_);
    }

    Probe examine(Release release) {
        const Scaled direction = set_.direction();
        set_.aim(release);
        images_.find_image(direction.values, 0, image_);
        const double own_noise = absolute_dot(objective_.noise, direction.values, size_);
        const double distance = images_.orthogonalise(image_, components_);
        copy(responses_, components_, images_.rank());
        follow_responses(release);
        double noise = 0;
        double blur = 0;
        for (Index j = 0; j < size_; ++j) {
            const double error = objective_.noise[j] * direction.values[j];
            const double effect = objective_.blur * images_.norms()[j] * direction.values[j];
            // The rounding of the basis may have left a trace where it should have left nothing.
            const double trace = epsilon * images_.norms()[j] * direction.scales[j];
            noise += error * error + trace * trace;
            blur += effect * effect;
        }
        const double flat_below = images_.is_full()
                                      ? infinity<double>
                                      : max(max(sqrt(noise + blur), own_noise), 0x1p-450);
        return {distance, own_noise, max(sqrt(noise), own_noise), flat_below};
    }

    /// Moves the free variables of the direction so as to undo an image with these components.
    void follow_responses(Release release) {
        images_.triangle().solve(responses_);
        for (Index i = 0; i < images_.rank(); ++i) {
            set_.direction().values[images_.variable_at(i)] = -responses_[i];
        }
        set_.complete(release);
    }

    /// A free variable that the others explain is held instead, wherever it is.
    void add_to_images(Index variable) {
        const Probe probe = examine({variable, true});
        if (probe.is_flat()) return set_.hold(variable);
        images_.append(variable, image_, probe.distance, components_);
    }

    void rebuild_images() {
        images_.clear();
        for (Index j = 0; j < size_; ++j) {
            if (!set_.is_held(j) && !set_.basis().is_basic(j)) add_to_images(j);
        }
    }

    /// Leaves the linear terms in slopes(), with l1 only for the free variables.
    void load_linear_terms() const {
        const Scaled slopes = set_.slopes();
        for (Index j = 0; j < size_; ++j) {
            slopes.values[j] = linear(j) + (set_.is_held(j) ? 0 : set_.l1_slope(j));
            slopes.scales[j] = abs(linear(j)) + region_.l1(j);
        }
    }

    [[nodiscard]] bool has_linear_terms() const {
        return objective_.linear != nullptr || settings_.l1 != nullptr;
    }

    /// The direction to the minimum over the free variables, and the residual there. Slopes taken
    /// from that residual do not feel the conditioning of the free columns.
    void aim_at_minimum() {
        images_.find_image(set_.x().values, -1, residual_);
        images_.orthogonalise(residual_, responses_);
        if (has_linear_terms()) {
            load_linear_terms();
            set_.price();
            const Index rank = images_.rank();
            for (Index i = 0; i < rank; ++i) components_[i] = set_.slope(images_.variable_at(i));
            images_.triangle().solve_transposed(components_);
            images_.subtract(components_, residual_);
            for (Index i = 0; i < rank; ++i) responses_[i] += components_[i];
        }
        for (Index at = 0; at < size_; at += step) store(set_.direction().values + at, Doubles{});
        follow_responses({});
    }

    /// Newton steps to the minimum over the free variables, holding whatever meets an edge.
    Status settle() {
        for (Index round = 0; round < 4 * region_.quantities() + 16; ++round) {
            if (const Status status = set_.restore(); status != Status::optimal) return status;
            if (set_.take_change()) rebuild_images();
            const double before = magnitude();
            aim_at_minimum();
            const Stop stop = set_.find_stop({}, 1);
            move({}, stop);
            if (stop.quantity != no_column) continue;
            if (const Status status = set_.restore(); status != Status::optimal) return status;
            // A step from afar leaves the rounding of where it came from.
            if (set_.has_changed() || before > 4 * magnitude()) continue;
            find_slopes();
            return Status::optimal;
        }
        return Status::iteration_limit;
    }

    void move(Release release, const Stop& stop) {
        set_.move(release, stop);
        if (set_.has_changed() || stop.quantity == release.quantity) return;
        if (stop.quantity != no_column) images_.remove(stop.quantity);
        if (release.quantity == no_column) return;
        if (should_be_basic(release.quantity)) return set_.rebuild();
        add_to_images(release.quantity);
    }

    /// Making up for a light variable with heavy ones would drown its column's digits.
    [[nodiscard]] bool should_be_basic(Index variable) const {
        const Basis& basis = set_.basis();
        if (basis.count() == 0) return false;
        set_.aim({variable, true});
        for (Index p = 0; p < basis.count(); ++p) {
            const Index j = basis.basic_at(p);
            if (abs(set_.direction().values[j]) * set_.norm(j) > 16 * set_.norm(variable))
                return true;
        }
        return false;
    }

    /// With scales that, times epsilon, no slope worth examining is below.
    void find_slopes() {
        const Scaled slopes = set_.slopes();
        residual_norm_ = sqrt(dot(residual_, residual_, images_.length()));
        residual_noise_ = objective_.noise[size_] + absolute_dot(objective_.noise, x(), size_);
        images_.find_gradient(residual_, gradient_.values);
        load_linear_terms();
        for (Index j = 0; j < size_; ++j) {
            slopes.values[j] += gradient_.values[j];
            slopes.scales[j] += images_.norms()[j] * residual_norm_;
        }
        set_.price();
        for (Index q = 0; q < region_.quantities(); ++q) is_skipped_[q] = false;
    }

    [[nodiscard]] Release steepest() const {
        Release release;
        if (!has_linear_terms() && residual_norm_ <= residual_noise_ / 8) return release;
        double best = 0;
        for (Index q = 0; q < region_.quantities(); ++q) {
            if (!set_.is_held(q) || is_skipped_[q]) continue;
            const auto [least, most] = region_.resting_slopes(q, set_.value(q));
            const double slope = set_.slope(q);
            const double descent = max(least - slope, slope - most);
            if (!(descent > 4 * epsilon * slack_ * set_.slope_scale(q))) continue;
            if (descent / set_.norm(q) <= best) continue;
            best = descent / set_.norm(q);
            release = {q, slope < least};
        }
        return release;
    }

    /// How fast the objective falls along the probe's direction. 0 if that may be rounding.
    [[nodiscard]] double find_descent(Release release, const Probe& probe) const {
        const Scaled direction = set_.direction();
        const bool has_image = !probe.is_flat() || objective_.blur > 0;
        double slope = has_image ? dot(image_, residual_, images_.length()) : 0;
        double terms = 0;
        for (Index j = 0; has_linear_terms() && j < size_; ++j) {
            const double of_l1 = j == release.quantity ? region_.l1_slope(j, x()[j], release.rises)
                                                       : set_.l1_slope(j);
            slope += (linear(j) + of_l1) * direction.values[j];
            terms += (abs(linear(j)) + region_.l1(j)) * direction.scales[j];
        }
        // The slopes are exact for nearby data, so the free columns' noise counts up to a point.
        const double tolerance = min(probe.noise, 16 * probe.own_noise) * residual_norm_ +
                                 probe.distance * residual_noise_ + 8 * epsilon * terms;
        return -slope > slack_ * tolerance ? -slope : 0;
    }

    /// Along a flat direction, a rate that rounding explains must not pass for an edge far away.
    void erase_rounding(Release release, const Probe& probe) const {
        const double least = images_.is_full() ? probe.noise : probe.flat_below;
        for (Index i = 0; i < images_.rank(); ++i) {
            const Index j = images_.variable_at(i);
            double& rate = set_.direction().values[j];
            if (abs(rate) * images_.norms()[j] <= least && images_.norms()[j] > 0) rate = 0;
        }
        set_.complete(release);
    }

    /// Real data has a minimum, but a Gram problem may have none. There, curvature too small to
    /// resolve can hide a slope of the root of its size.
    [[nodiscard]] bool may_follow_flat_direction(double descent, const Stop& stop) const {
        if (objective_.blur == 0) return stop.quantity != no_column;
        const double effect = absolute_dot(images_.norms(), set_.direction().values, size_);
        const double blur = objective_.blur * effect;
        return descent > 1e-7 * effect * magnitude() || stop.length * blur * blur < descent;
    }

    Status try_to_move(Release release) {
        is_skipped_[release.quantity] = true;
        const Probe probe = examine(release);
        const double descent = find_descent(release, probe);
        if (descent == 0) return Status::optimal;
        if (probe.is_flat()) erase_rounding(release, probe);
        const double to_minimum =
            probe.is_flat() ? infinity<double> : descent / probe.distance / probe.distance;
        const Stop stop = set_.find_stop(release, to_minimum);
        if (probe.is_flat() && !may_follow_flat_direction(descent, stop)) return Status::optimal;
        if (stop.length == infinity<double>) return Status::unbounded;
        if (iterations_ == settings_.max_iterations) return Status::iteration_limit;
        // Slopes near their tolerances could make the method go round; wider ones end that.
        if (++iterations_ > 8 * region_.quantities() + 32) slack_ = min(1.25 * slack_, 1e5);
        move(release, stop);
        return settle();
    }

    /// A quantity whose slope has the wrong sign by the rounding of heavy columns. Once it is free,
    /// that rounding stays with them, and does not spoil the slopes of light ones.
    [[nodiscard]] Release held_by_rounding() const {
        for (Index q = 0; q < region_.quantities(); ++q) {
            if (!set_.is_held(q)) continue;
            const auto [least, most] = region_.resting_slopes(q, set_.value(q));
            const double descent = max(least - set_.slope(q), set_.slope(q) - most);
            if (descent > negligible * set_.slope_scale(q) || !(descent > 0)) continue;
            for (Index j = 0; j < size_; ++j) {
                const double pull =
                    q < size_ ? (j == q ? 1 : 0) : abs(region_.rows()[q - size_][j]);
                if (descent * pull > significant * (gradient_.scales[j] + region_.l1(j))) {
                    return {q, set_.slope(q) < least};
                }
            }
        }
        return {};
    }

    /// From the last slopes, with the scales that the certificate needs, and with no sign that only
    /// rounding gave.
    void find_multipliers() {
        set_.basis().find_scales(set_.x());
        const double terms = magnitude();
        for (;;) {
            load_linear_terms();
            const Scaled slopes = set_.slopes();
            for (Index j = 0; j < size_; ++j) {
                gradient_.scales[j] = images_.norms()[j] * terms + abs(linear(j));
                slopes.values[j] += gradient_.values[j];
                slopes.scales[j] = gradient_.scales[j] + region_.l1(j);
            }
            set_.price();
            const Release release = held_by_rounding();
            if (release.quantity == no_column) break;
            set_.let_go(release);
        }
        for (Index q = size_; q < region_.quantities(); ++q) {
            if (!set_.is_held(q)) continue;
            const auto [least, most] = region_.resting_slopes(q, set_.value(q));
            set_.multipliers().values[q - size_] = min(max(set_.slope(q), least), most) + 0.0;
        }
    }

    void report_conflict(Solution& solution) const {
        for (Index j = 0; j < size_; ++j) solution.x[j] = solution.dual[j] = Region::not_a_number;
        solution.kkt = Region::not_a_number;
        if (solution.multipliers == nullptr) return;
        copy(solution.multipliers, set_.multipliers().values, region_.given_rows());
    }

    const Objective& objective_;
    const Region& region_;
    const Settings& settings_;
    Index size_;
    Images images_;
    WorkingSet set_;
    Certificate certificate_;
    Scaled gradient_;
    double* residual_;  ///< At the minimum over the free variables.
    double* image_;     ///< Of the last probe.
    double* components_;
    double* responses_;
    bool* is_skipped_;  ///< Left where it is until x next changes.
    double residual_norm_ = 0;
    double residual_noise_ = 0;
    double slack_ = 1;
    Index iterations_ = 0;
};

}  // namespace
}  // namespace partialmin::kernels

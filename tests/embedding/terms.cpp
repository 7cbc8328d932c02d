// Constraints and penalties through the C++ headers, in a program with an object on the released
// ones.
#include <partialmin/partialmin.hpp>
#include <string_view>

#include "checks.hpp"

namespace pm = partialmin;

double solve_on_released_headers();

namespace {

const Doubles identity = {1, 0, 0, 1};
const pm::Input a(identity.data(), 2, 2);
const Doubles b = {3, 1};
const Doubles ones = {1, 1};
const Doubles one = {1};

bool refuses(std::string_view cause, const pm::Options& options, std::size_t dual_size = 2) {
    Doubles x = {7, 7};
    Doubles dual(dual_size);
    try {
        pm::nnls(a, b, {x, dual}, options);
    } catch (const std::invalid_argument& error) {
        return x[0] == 7 && std::string_view(error.what()).find(cause) != std::string_view::npos;
    }
    return false;
}

void check_penalties() {
    Doubles x(2);
    pm::nnls(a, b, {x}, {.l1 = Doubles{2}});
    expect(near(x, {1, 0}));
    pm::nnls(a, b, {x}, {.l2_each = Doubles{2, 0}});
    expect(near(x, {1, 1}));
    pm::nnls_gram(a, b, {x}, {.penalty = Doubles{1, -1}});
    expect(near(x, {7.0 / 3, 5.0 / 3}));
}

void check_multipliers() {
    const Doubles three = {3};
    const pm::Options capped{.constraints = {.matrix = ones, .upper = three}};
    Doubles x(2);
    Doubles dual(3);
    const auto is_right = [&](const pm::Report& report) {
        const bool holds = near(x, {2.5, 0.5}) && near(dual, {-0.5, -0.5, -0.5});
        x = {0, 0};
        dual = {0, 0, 0};
        return holds && report.status == pm::Status::optimal;
    };
    expect(is_right(pm::nnls(a, b, {x, dual}, capped)));
    expect(is_right(pm::nnls_gram(a, b, {x, dual}, capped)));
    expect(is_right(pm::Nnls(a, capped).solve(b, {x, dual})));

    // Demeaned, these have the Gram matrix and the products of the problem above.
    const Doubles z = {1, 0, -1, 0, 0, 1, 0, -1};
    const Doubles halves(4, 0.5);
    const pm::Groups groups(std::vector{0, 0, 1, 1});
    const Doubles p = {13, 7, 21, 19};
    expect(is_right(pm::grouped_nnls({z.data(), 4, 2}, p, groups, {{x, dual}}, capped, halves)));
    pm::grouped_nnls({z.data(), 4, 2}, p, groups, {{x}}, {.total = 3});
    expect(near(x, {2.5, 0.5}));

    Doubles short_dual(2);
    pm::nnls(a, b, {x, short_dual}, capped);
    expect(near(short_dual, {-0.5, -0.5}));
    expect(refuses("the dual must", capped, 4));
}

void check_conflict() {
    const Doubles rows = {1, 0, 0, 1, 2, 0};
    const Doubles lower = {2, 0, 0};
    const Doubles upper = {9, 9, 1};
    const pm::Options options{.constraints = {{rows.data(), 3, 2}, lower, upper}};
    Doubles x(2);
    Doubles dual(5);
    const auto [status, value, kkt, iterations] = pm::Nnls(a, options).solve(b, {x, dual});
    expect(status == pm::Status::infeasible && std::isnan(value) && std::isnan(x[0]));
    expect(dual[2] != 0 && dual[3] == 0 && dual[4] != 0);
    expect(std::string_view(pm_last_error()).ends_with("conflict: 0, 2"));
}

void check_refusals() {
    const Doubles nan = {NAN, 0};
    const Doubles wide = {1, 1, 1};
    expect(refuses("l1 must be finite", {.l1 = Doubles{-1}}));
    expect(refuses("l1 must have", {.l1 = wide}));
    expect(refuses("l2 must be finite", {.l2_each = nan}));
    expect(refuses("l2 must be 0", {.l2 = 1, .l2_each = ones}));
    expect(refuses("penalty must be finite", {.penalty = nan}));
    expect(refuses("penalty must have", {.penalty = wide}));
    expect(refuses("constraints must have", {.constraints = {wide}}));
    expect(refuses("no matrix", {.constraints = {.lower = one}}));
    expect(refuses("one per row", {.constraints = {a, wide}}));
    expect(refuses("not NaN", {.constraints = {a, nan}}));
    expect(refuses("in order", {.constraints = {a, b, one}}));
    try {
        expect(pm::Options{.l1 = one}.get().l2 < 0);
    } catch (const std::invalid_argument& error) {
        expect(std::string_view(error.what()).ends_with("use sized()"));
    }
}

}  // namespace

int main() {
    check_penalties();
    check_multipliers();
    check_conflict();
    check_refusals();
    expect(near({solve_on_released_headers()}, {2}));
    return conclude(pm::isa());
}

// Checks each function of the C++ API, and so of the C API, on answers known in closed form.
// This is also compiled against the released headers, so newer functions are checked elsewhere.
#include <cmath>
#include <partialmin/partialmin.hpp>
#include <vector>

#include "checks.hpp"

namespace pm = partialmin;

namespace {

void check_projection() {
    const pm::Groups groups(std::vector<std::int64_t>{70, -5, 70});
    Doubles z = {1, 10, 3};
    Doubles out(3);
    Doubles means(2);
    expect(groups.sizes()[1] == 2 && groups.codes()[1] == 0);
    pm::group_means(z, groups, means);
    expect(near(means, {10, 2}));
    pm::project(z, groups, out, std::vector{3, 1, 1});
    expect(near(out, {1.5, 10, 1.5}));
    expect(refuses("non-negative", [&] { pm::demean(z, groups, out, std::vector{1, -1, 1}); }));
    expect(refuses("out must", [&] { pm::demean(z, groups, means); }));
    expect(refuses("overlaps", [&] { pm::demean(z, groups, out, out); }));
    expect(refuses("contiguous", [&] { pm::demean(z, groups, {out.data(), 3, 1, 0, 1}); }));
    expect(refuses("rows", [&] { pm::demean(means, groups, means); }));
    expect(near(out, {1.5, 10, 1.5}));
    pm::demean(z, groups, z);
    expect(near(z, {-1, 0, 1}));
    expect(refuses("codes", [] { pm::Groups::from_codes(std::vector{0, 2}, 2); }));
    expect(
        refuses("offsets", [] { pm::Groups::from_offsets(std::vector<std::int64_t>{0, 2, 1}); }));
    expect(pm_demean(nullptr, nullptr, nullptr, nullptr, nullptr) == PM_INVALID_INPUT);
}

void check_ranking() {
    const auto lists = pm::Groups::from_offsets(std::vector<std::int64_t>{0, 2});
    const Doubles scores = {0, std::log(3.0)};
    const std::vector labels = {1, 0};
    Doubles out(2);
    Doubles u(1);
    Doubles grad_u(1);
    pm::segment_logsumexp(scores, lists, u);
    expect(near(u, {std::log(4.0)}));
    pm::segment_softmax(scores, lists, out);
    expect(near(out, {0.25, 0.75}));
    pm::segment_log_softmax(scores, lists, out);
    expect(near(out, {std::log(0.25), std::log(0.75)}));
    expect(near({pm::listwise_loss({scores, labels}, lists, out)}, {std::log(4.0)}));
    expect(near(out, {-0.75, 0.75}));
    pm::listwise_hessian_diagonal({scores, labels}, lists, out);
    expect(near(out, {0.1875, 0.1875}));
    pm::listwise_hvp({scores, labels}, lists, labels, out);
    expect(near(out, {0.1875, -0.1875}));
    pm::optimal_u(scores, lists, u);
    const double loss = pm::flattened_loss({scores, labels}, {lists.codes(), u}, out, grad_u);
    expect(near({loss, grad_u[0], out[0]}, {std::log(4.0), 0, -0.75}));
    expect(refuses("list_id",
                   [&] { pm::flattened_loss({scores, labels}, {labels, u}, out, grad_u); }));
    expect(refuses("labels", [&] { pm::listwise_loss({scores, std::vector{1, -1}}, lists, out); }));
}

void check_solvers() {
    const Doubles identity = {1, 0, 0, 1};
    const pm::Input a(identity.data(), 2, 2);
    Doubles x(2);
    Doubles dual(2);
    const pm::Report report = pm::nnls(a, Doubles{3, -4}, {x, dual});
    expect(report.status == pm::Status::optimal && near({report.value}, {4}));
    expect(near(x, {3, 0}) && near(dual, {0, 4}));
    expect(refuses("finite", [&] { pm::nnls(a, Doubles{NAN, 1}, {x}); }) && near(x, {3, 0}));
    expect(refuses("bounds", [&] { pm::nnls(a, dual, {x}, {.total = -1}); }));
    expect(near({pm::nnls_gram(a, Doubles{3, 4}, {x}, {.upper = Doubles{2}}).value}, {-10}));
    expect(pm::nnls(a, Doubles{3, 4}, {x}, {.max_iterations = 1}).status ==
           pm::Status::iteration_limit);
    pm::Options options{.l2 = 2};
    auto& [lower, upper, start, total, l2, most] = options;
    const auto [no_lower, no_upper, no_start, same_total, same_l2, same_most] = options;
    total = 1;
    expect(options.total == 1 && same_l2 == 2 && !same_total && no_lower.get() == nullptr);
    pm::Nnls(a, {.total = 1}).solve(Doubles{0.9, 0.5}, {x});
    expect(near(x, {0.7, 0.3}));

    const Doubles targets = {3, -4, NAN, 0};
    Doubles answers(4);
    std::vector<std::uint8_t> statuses(2);
    pm::nnls_batch(a, 0, {targets.data(), 2, 2}, {{answers.data(), 2, 2}, x, statuses});
    expect(statuses[0] == PM_OK && statuses[1] == PM_INVALID_INPUT &&
           near({answers[0], x[0]}, {3, 4}));
}

void check_grouped() {
    const Doubles z = {1, 2, 1, 2};
    const Doubles p = {12, 14, 22, 24};
    const std::vector labels = {5, 5, 9, 9};
    Doubles coef(1);
    Doubles intercepts(2);
    pm::grouped_nnls(z, p, pm::Groups(labels), {{coef}, intercepts});
    expect(near(coef, {2}) && near(intercepts, {10, 20}));

    pm::StreamingGroupedNnls stream(1);
    pm::StreamingGroupedNnls other(1);
    expect(stream.update(Doubles{7}, 1, 3, coef) == pm::Status::optimal && near(coef, {0}));
    other.add(z, p, labels);
    stream.merge(other);
    stream.remove(Doubles{7}, Doubles{1}, std::vector{3});
    expect(refuses("group", [&] { stream.remove(Doubles{7}, Doubles{1}, std::vector{3}); }));
    expect(refuses("itself", [&] { stream.merge(stream); }));
    std::vector<std::int64_t> live(stream.group_count());
    intercepts = {0, 0};
    stream.solve({{coef}, intercepts}, live);
    expect(near(coef, {2}) && near(intercepts, {10, 20}) && live[1] == 9);
    expect(refuses("not both", [] { pm::StreamingGroupedNnls(1, {.window = 5, .decay = 0.5}); }));
}

}  // namespace

int main() {
    check_projection();
    check_ranking();
    check_solvers();
    check_grouped();
    return conclude(pm::isa());
}

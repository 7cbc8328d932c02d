// Checks timed streams and replays, on answers known in closed form.
#include <partialmin/partialmin.hpp>

#include "checks.hpp"

namespace pm = partialmin;

namespace {

/// The slope is 2 in the first two rows, and 3 in the last three.
void check_timed_streams() {
    const Doubles column{1, 2, 3, 4};
    const Doubles p{5, 7, 10, 13};
    const std::vector labels(4, 0);
    constexpr std::int64_t start = std::int64_t{1} << 62;
    const std::vector times{start, start + 1, start + 10, start + 10};
    Doubles coefs(4);
    auto span = pm::StreamingGroupedNnls::with_span(1, 10);
    expect(span.replay_at(times, column, p, labels, coefs) == pm::Status::optimal);
    expect(near(coefs, {0, 2, 3, 3}));

    Doubles coef(1);
    expect(refuses("go back", [&] { span.update_at(start + 9, Doubles{1}, 1, 0, coef); }));
    expect(refuses("needs each row's time", [&] { span.update(Doubles{1}, 1, 0, coef); }));
    expect(refuses("takes times",
                   [&] { pm::StreamingGroupedNnls(1).add_at(times, column, p, labels); }));
    expect(refuses("span", [] { pm::StreamingGroupedNnls::with_span(1, 0); }));
    expect(refuses("half-life", [] { pm::StreamingGroupedNnls::with_halflife(1, -1); }));

    // A slope of 1 at half the weight of a slope of 4.
    auto fading = pm::StreamingGroupedNnls::with_halflife(1, 0.5);
    fading.add_at(Doubles{0}, Doubles{0, 1}, Doubles{0, 1}, std::vector{1, 1});
    fading.update_at(0.5, Doubles{0}, 0, 2, coef);
    fading.update_at(0.5, Doubles{1}, 4, 2, coef);
    expect(near(coef, {3}));

    const Doubles one{1};
    pm::StreamingGroupedNnls capped(1, {}, {.constraints = {.matrix = one, .upper = one}});
    expect(capped.replay(column, p, labels, coefs) == pm::Status::optimal);
    Doubles dual(2);
    capped.solve({{coef, dual}});
    expect(near(coefs, {0, 1, 1, 1}) && near(dual, {-8.5, -8.5}));
    pm::StreamingGroupedNnls stuck(1, {},
                                   {.total = 2, .constraints = {.matrix = one, .upper = one}});
    expect(stuck.replay(column, p, labels, coefs) == pm::Status::infeasible);
}

}  // namespace

int main() {
    check_timed_streams();
    return conclude(pm::isa());
}

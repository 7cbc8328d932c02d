// Built on the released headers, and linked with terms.cpp, which is built on today's.
#include <array>
#include <partialmin/partialmin.hpp>

double solve_on_released_headers();

double solve_on_released_headers() {
    namespace pm = partialmin;
    const std::array one = {1.0};
    const std::array six = {6.0};
    std::array x = {0.0};
    pm::nnls(one, six, {x});
    pm::Nnls(one, {.l2 = 2}).solve(six, {x});
    return x[0];
}

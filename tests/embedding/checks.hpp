// Counting checks, in programs that have no test framework.
#pragma once

#include <cmath>
#include <cstdio>
#include <source_location>
#include <stdexcept>
#include <string_view>
#include <vector>

using Doubles = std::vector<double>;

inline int checks = 0;
inline int failures = 0;

inline void expect(bool holds, std::source_location where = std::source_location::current()) {
    ++checks;
    if (holds) return;
    ++failures;
    std::printf("failed on line %u\n", where.line());
}

inline bool near(const Doubles& got, const Doubles& wanted) {
    bool close = got.size() == wanted.size();
    for (std::size_t at = 0; close && at < got.size(); ++at)
        close = std::abs(got[at] - wanted[at]) < 1e-12;
    return close;
}

template <class Call>
bool refuses(std::string_view cause, const Call& call) {
    try {
        call();
    } catch (const std::invalid_argument& error) {
        return std::string_view(error.what()).find(cause) != std::string_view::npos;
    }
    return false;
}

/// Prints the count, and returns the program's exit status.
inline int conclude(const char* isa) {
    std::printf("%d of %d checks passed on %s\n", checks - failures, checks, isa);
    return failures == 0 ? 0 : 1;
}

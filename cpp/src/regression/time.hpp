// The times of a stream's rows.
#pragma once

#include "base/double_double.hpp"
#include "base/values.hpp"

namespace partialmin {

/// Two doubles hold any double and any int64, so nanoseconds since 1970 keep every digit.
using Time = Wide<double>;

inline Time time_of(Index count) {
    const Index tail = count & 0xFFFFFFFF;
    return exact_sum(static_cast<double>(count - tail), static_cast<double>(tail));
}

inline bool is_before(Time a, Time b) {
    return a.high < b.high || (a.high == b.high && a.low < b.low);
}

/// One for each row: a number times the unit.
struct Times {
    Numbers numbers;  ///< Absent for none.
    double unit = 1;

    Time operator[](Index at) const {
        const Time time = numbers.dtype == Dtype::int64 ? time_of(id_at(numbers, at))
                                                        : Time{number_at(numbers, at)};
        return unit == 1 ? time : time * Time{unit};
    }
};

}  // namespace partialmin

// What the handles of partialmin.h point to, which the bindings share.
#pragma once

#include "base/exclusive.hpp"
#include "groups/partition.hpp"
#include "nnls/prepared.hpp"
#include "regression/stream.hpp"

struct pm_groups {
    static constexpr char name[] = "partialmin.Groups";
    partialmin::Partition partition;
};

struct pm_solver : partialmin::Exclusive<partialmin::PreparedSolver> {
    static constexpr char name[] = "partialmin.NNLS";
    using Exclusive::Exclusive;
};

struct pm_stream : partialmin::Exclusive<partialmin::Stream> {
    static constexpr char name[] = "partialmin.Stream";
    using Exclusive::Exclusive;
};

#pragma once

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "base/views.hpp"

namespace partialmin {

/// For fresh memory. In a large table, page faults and misses of the TLB cost more than the work.
template <class T>
T* with_huge_pages(T* data, [[maybe_unused]] Index count) {
#ifdef MADV_HUGEPAGE
    constexpr Index page = 4096;
    if (const Index bytes = count * Index{sizeof(T)}; bytes >= Index{4} << 20) {
        const Index skipped = -reinterpret_cast<Index>(data) & (page - 1);
        madvise(reinterpret_cast<char*>(data) + skipped, bytes - skipped, MADV_HUGEPAGE);
    }
#endif
    return data;
}

/// `count` default values.
template <class Vector>
Vector large_vector(Index count) {
    Vector values;
    values.reserve(count);
    with_huge_pages(values.data(), count);
    values.resize(count);
    return values;
}

}  // namespace partialmin

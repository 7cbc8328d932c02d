#include "groups/walks.hpp"

namespace partialmin {
namespace {

#ifdef PARTIALMIN_X86_KERNELS
/// AMD's processors gain from stores that bypass the caches. Intel's servers lose a fifth by them.
bool gains_from_streaming() {
    return __builtin_cpu_is("amd");
}

/// Zen 3 follows plain rows of doubles faster unaided. Zen 5 and Intel's servers need the hints.
bool loses_by_prefetching() {
    return __builtin_cpu_is("amd") && !__builtin_cpu_supports("avx512f");
}
#else
bool gains_from_streaming() {
    return false;
}

bool loses_by_prefetching() {
    return false;
}
#endif

Index bytes_of(Matrix z) {
    return z.rows * z.columns * item_size(z.dtype);
}

constexpr Index first_level_cache = Index{32} << 10;
constexpr Index second_level_cache = Index{512} << 10;
constexpr Index share_of_last_cache = Index{4} << 20;
constexpr Index all_caches = Index{24} << 20;

}  // namespace

kernels::Walk plan_walk(Matrix z, const Partition& partition, int terms) {
    const Index table = partition.groups() * terms * z.columns * Index{sizeof(double)};
    if (loses_by_prefetching() && z.dtype == Dtype::float64 && z.has_adjacent_columns()) {
        return {partition.codes(), table > share_of_last_cache};
    }
    return {partition.codes(), table > first_level_cache || bytes_of(z) > second_level_cache};
}

kernels::Walk plan_walk(Matrix z, const Partition& partition, int terms, MutableMatrix out) {
    kernels::Walk walk = plan_walk(z, partition, terms);
    // In place, the lines are in the cache anyway.
    walk.past_caches = bytes_of(z) > all_caches && out.data != z.data && gains_from_streaming();
    return walk;
}

}  // namespace partialmin

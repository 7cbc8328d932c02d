#include "base/dispatch.hpp"

#include <array>
#include <atomic>

namespace partialmin {
namespace kernels {

namespace baseline {
extern const Table table;
}
namespace avx2 {
extern const Table table;
}
namespace avx512 {
extern const Table table;
}

}  // namespace kernels

namespace {

/// Slowest first; null where the CPU or the operating system lacks support.
std::array<const kernels::Table*, 3> usable_tables() noexcept {
#ifdef PARTIALMIN_X86_KERNELS
    __builtin_cpu_init();
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                        __builtin_cpu_supports("avx512bw");
    return {&kernels::baseline::table, avx2 ? &kernels::avx2::table : nullptr,
            avx512 ? &kernels::avx512::table : nullptr};
#else
    return {&kernels::baseline::table, nullptr, nullptr};
#endif
}

std::atomic<const kernels::Table*> active{nullptr};

}  // namespace

const kernels::Table& active_kernels() noexcept {
    const kernels::Table* chosen = active.load(std::memory_order_relaxed);
    if (chosen != nullptr) return *chosen;
    chosen = &kernels::baseline::table;
    for (const kernels::Table* table : usable_tables()) {
        if (table != nullptr) chosen = table;
    }
    active = chosen;
    return *chosen;
}

std::vector<std::string_view> available_isas() {
    std::vector<std::string_view> names;
    for (const kernels::Table* table : usable_tables()) {
        if (table != nullptr) names.emplace_back(table->isa);
    }
    return names;
}

bool select_isa(std::string_view name) noexcept {
    for (const kernels::Table* table : usable_tables()) {
        if (table != nullptr && name == table->isa) {
            active = table;
            return true;
        }
    }
    return false;
}

}  // namespace partialmin

// The run-time choice between the copies of the kernels.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/base/table.hpp"

namespace partialmin {

/// The kernels in use: those of the best instruction set, unless select_isa() chose another.
const kernels::Table& active_kernels() noexcept;

/// The instruction sets that both this build and this CPU support, slowest first.
std::vector<std::string_view> available_isas();

/// Switches the whole process. Returns false, and changes nothing, if `name` is not available.
bool select_isa(std::string_view name) noexcept;

}  // namespace partialmin

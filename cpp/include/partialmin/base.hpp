// What all of the C++ API shares: views, errors, workspaces and groups.
#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <ranges>
#include <span>
#include <stdexcept>
#include <type_traits>

#include "partialmin/partialmin.h"

namespace partialmin {

// One program may hold objects that were built on the headers of several releases, and the linker
// keeps one copy of each inline function. So whatever changes moves to the next namespace.
inline namespace v1 {

/// Why a solver that filled its outputs stopped.
enum class Status : std::uint8_t {
    optimal = PM_OK,
    iteration_limit = PM_ITERATION_LIMIT,
    unbounded = PM_UNBOUNDED,
    inaccurate = PM_INACCURATE,
    infeasible = PM_INFEASIBLE,  ///< The answer is NaN, and pm_last_error() names rows in conflict.
};

namespace detail {

/// Throws std::invalid_argument for bad input, and std::runtime_error for other failures.
inline Status check(pm_status status) {
    if (status == PM_INVALID_INPUT) throw std::invalid_argument(pm_last_error());
    if (status == PM_OUT_OF_MEMORY) throw std::bad_alloc();
    if (status > PM_INACCURATE) throw std::runtime_error(pm_last_error());
    return static_cast<Status>(status);
}

/// As `check`, for a solver.
inline Status check_stop(pm_status status) {
    return status == PM_INFEASIBLE ? Status::infeasible : check(status);
}

template <class T>
constexpr pm_dtype dtype_of() {
    if constexpr (std::is_floating_point_v<T>) {
        static_assert(sizeof(T) <= 8, "floats must be float or double");
        return sizeof(T) == 4 ? PM_FLOAT32 : PM_FLOAT64;
    } else if constexpr (std::is_signed_v<T>) {
        static_assert(sizeof(T) == 4 || sizeof(T) == 8, "signed integers must have 32 or 64 bits");
        return sizeof(T) == 4 ? PM_INT32 : PM_INT64;
    } else {
        static_assert(std::is_integral_v<T> && sizeof(T) == 1, "unsigned integers must be bytes");
        return PM_UINT8;
    }
}

template <class Handle>
using Owner = std::unique_ptr<Handle, void (*)(Handle*)>;

template <class Handle, class... Parameters, class... Arguments>
Owner<Handle> create(pm_status (*make)(Parameters...), void (*destroy)(Handle*),
                     Arguments... arguments) {
    Handle* handle = nullptr;
    check(make(arguments..., &handle));
    return {handle, destroy};
}

}  // namespace detail

/// A view of memory that someone else owns. Strides count elements. A default one is absent.
template <bool Writable>
class View {
    template <class T>
    static constexpr bool suits = !Writable || !std::is_const_v<T>;

public:
    View() = default;

    /// A vector: a std::vector, std::array, std::span or the like.
    template <std::ranges::contiguous_range Range>
        requires suits<std::remove_reference_t<std::ranges::range_reference_t<Range>>>
    View(Range&& values)  // NOLINT(*-forwarding-reference-overload): a View is no range.
        : View(std::ranges::data(values), std::ranges::ssize(values), 1) {}

    /// A matrix, row by row.
    template <class T>
        requires suits<T>
    View(T* data, std::int64_t rows, std::int64_t columns)
        : View(data, rows, columns, columns, 1) {}

    template <class T>
        requires suits<T>
    View(T* data, std::int64_t rows, std::int64_t columns, std::int64_t row_stride,
         std::int64_t column_stride)
        : array_{data,       detail::dtype_of<std::remove_const_t<T>>(),
                 rows,       columns,
                 row_stride, column_stride},
          is_present_(true) {}

    [[nodiscard]] const pm_array* get() const { return is_present_ ? &array_ : nullptr; }

private:
    pm_array array_{};
    bool is_present_ = false;
};

using Input = View<false>;
using Output = View<true>;

/// Scratch memory for one call at a time. Without one, a call uses that of its thread.
class Workspace {
public:
    Workspace() : handle_(detail::create(pm_workspace_create, pm_workspace_destroy)) {}

    [[nodiscard]] static pm_workspace* get(Workspace* workspace) {
        return workspace != nullptr ? workspace->handle_.get() : nullptr;
    }

private:
    detail::Owner<pm_workspace> handle_;
};

/// Rows sorted into groups. Any number of threads may share one.
class Groups {
public:
    /// Numbers the distinct labels, which are integers or doubles, in rising order.
    explicit Groups(Input labels)
        : handle_(detail::create(pm_groups_from_labels, pm_groups_destroy, labels.get())) {}

    static Groups from_codes(Input codes, std::int64_t count) {
        return Groups(detail::create(pm_groups_from_codes, pm_groups_destroy, codes.get(), count));
    }

    static Groups from_offsets(std::span<const std::int64_t> offsets) {
        return Groups(detail::create(pm_groups_from_offsets, pm_groups_destroy, offsets.data(),
                                     std::ssize(offsets) - 1));
    }

    [[nodiscard]] std::span<const std::int32_t> codes() const {
        return {pm_groups_codes(get()), static_cast<std::size_t>(pm_groups_rows(get()))};
    }

    [[nodiscard]] std::span<const std::int64_t> sizes() const {
        return {pm_groups_sizes(get()), static_cast<std::size_t>(pm_groups_count(get()))};
    }

    [[nodiscard]] const pm_groups* get() const { return handle_.get(); }

private:
    explicit Groups(detail::Owner<pm_groups> handle) : handle_(std::move(handle)) {}

    detail::Owner<pm_groups> handle_;
};

/// "baseline", "avx2" or "avx512".
inline const char* isa() {
    return pm_isa();
}

/// How many threads a large call may use, for the whole process. The default is 1.
inline void set_num_threads(int count) {
    detail::check(pm_set_num_threads(count));
}

}  // namespace v1
}  // namespace partialmin

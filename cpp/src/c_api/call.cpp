#include "c_api/call.hpp"

#include <new>

namespace partialmin::c_api {
namespace {

thread_local const char* last_message = "";

pm_workspace& own_workspace() {
    thread_local pm_workspace workspace(std::in_place);
    return workspace;
}

bool is_float(Dtype dtype) {
    return dtype == Dtype::float32 || dtype == Dtype::float64;
}

}  // namespace

const char* last_error() noexcept {
    return last_message;
}

pm_status report(pm_status status, const char* message) noexcept {
    last_message = message;
    return status;
}

pm_status report_current_exception() noexcept {
    try {
        throw;
    } catch (const Invalid& invalid) {
        return report(PM_INVALID_INPUT, invalid.message);
    } catch (const InUse&) {
        return report(PM_BUSY, "the solver, stream or workspace is in use by another thread");
    } catch (const std::bad_alloc&) {
        return report(PM_OUT_OF_MEMORY, "out of memory");
    } catch (...) {
        return report(PM_INTERNAL_ERROR, "an unexpected exception, which is a bug in partialmin");
    }
}

Call::Call(pm_workspace* given)
    : workspace_(given != nullptr ? *given : own_workspace()), is_own_(given == nullptr) {}

Call::~Call() {
    workspace_->reset(is_own_ ? Workspace::kept_by_a_thread : INT64_MAX);
}

Matrix Call::read(const pm_array* array, const char* message) {
    require(array != nullptr, message);
    constexpr Index most_entries = Index{1} << 56;
    Index entries = 0;
    require(array->dtype >= PM_FLOAT32 && array->dtype <= PM_UINT8,
            "an array has an unknown dtype");
    require(array->rows >= 0 && array->columns >= 0 &&
                !__builtin_mul_overflow(array->rows, array->columns, &entries) &&
                std::max({entries, array->rows, array->columns}) < most_entries,
            "an array has an impossible shape");
    require(array->data != nullptr || entries == 0, "an array has entries but no data");
    static constexpr double nothing = 0;  // To the core, null data means an absent argument.
    const Matrix view{entries > 0 ? array->data : &nothing,
                      static_cast<Dtype>(array->dtype),
                      array->rows,
                      array->columns,
                      array->rows > 1 ? array->row_stride : 1,
                      array->columns > 1 ? array->column_stride : 1};
    require((reinterpret_cast<Index>(view.data) & (item_size(view.dtype) - 1)) == 0,
            "an array is not aligned");
    also_reads(view);
    return view;
}

void Call::also_reads(Matrix input) {
    named_.at(count_++) = input;
}

Matrix Call::floats(const pm_array* array, const char* message) {
    const Matrix view = read(array, message);
    require(is_float(view.dtype), message);
    return view;
}

Numbers Call::vector(const pm_array* array, Index size, const char* message) {
    const Matrix view = read(array, message);
    require(view.rows == size && view.columns == 1, message);
    return view.column(0);
}

Numbers Call::float_vector(const pm_array* array, Index size, const char* message) {
    const Numbers numbers = vector(array, size, message);
    require(is_float(numbers.dtype), message);
    return numbers;
}

Numbers Call::optional_vector(const pm_array* array, Index size, const char* message) {
    return array != nullptr ? vector(array, size, message) : Numbers{};
}

Numbers Call::weights(const pm_array* array, Index rows) {
    return optional_vector(array, rows, "weights must have one entry per row");
}

MutableMatrix Call::output(const pm_array* array, Dtype dtype, Index rows, Index columns,
                           bool in_place, const char* message) {
    const Matrix view = read(array, message);
    require(view.dtype == dtype && view.rows == rows && view.columns == columns, message);
    const bool by_rows = view.column_stride == 1 && (rows <= 1 || view.row_stride == columns);
    const bool by_columns = view.row_stride == 1 && (columns <= 1 || view.column_stride == rows);
    require(by_rows || by_columns || rows * columns == 0, "an output must be contiguous");
    for (std::size_t at = in_place && is_same_view(view, named_[0]) ? 1 : 0; at + 1 < count_;
         ++at) {
        require(!may_overlap(view, named_[at]), "an output overlaps another argument");
    }
    // NOLINTNEXTLINE(*-const-cast): one type of view serves inputs and outputs.
    return {
        const_cast<void*>(view.data), dtype, rows, columns, view.row_stride, view.column_stride};
}

}  // namespace partialmin::c_api

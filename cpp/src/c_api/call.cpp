#include "c_api/call.hpp"

#include <new>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"

namespace partialmin::c_api {
namespace {

thread_local const char* last_error = "";

pm_workspace& own_workspace() {
    thread_local pm_workspace workspace(std::in_place);
    return workspace;
}

bool is_float(Dtype dtype) {
    return dtype == Dtype::float32 || dtype == Dtype::float64;
}

}  // namespace

pm_status report(pm_status status, const char* message) noexcept {
    last_error = message;
    return status;
}

pm_status report(Status status) noexcept {
    if (status == Status::optimal) return PM_OK;
    if (status == Status::unbounded)
        return report(PM_UNBOUNDED, "the objective falls without limit");
    return report(PM_ITERATION_LIMIT, "the solver reached its limit of iterations");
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

SolverOptions Call::options(const pm_options* given, Index size) {
    SolverOptions options;
    if (given == nullptr) return options;
    const auto bound = [&](const pm_array* array) {
        const bool is_scalar = array != nullptr && array->rows == 1;
        Numbers numbers = optional_vector(array, is_scalar ? 1 : size,
                                          "a bound must have one entry, or one per variable");
        if (is_scalar) numbers.stride = 0;
        return numbers;
    };
    options.lower = bound(given->lower);
    options.upper = bound(given->upper);
    options.start =
        optional_vector(given->start, size, "the start must have one entry per variable");
    if (given->total != nullptr) options.total = *given->total;
    options.l2 = given->l2;
    options.max_iterations = given->max_iterations;
    const Workspace::Scope scope(workspace());
    require(read_constraints(options, size, workspace()).has_value(),
            "the options are unusable: no point meets the bounds and the total, the start is not "
            "finite, or l2 or the iteration limit is negative");
    return options;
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

Outputs::Outputs(Call& call, pm_solution* given, Index size)
    : scratch{call.workspace().take<double>(size), call.workspace().take<double>(size)},
      given_(present(given)),
      size_(size),
      x_(call.optional_output<double>(&present(given_.x), Dtype::float64, size,
                                      "x must have one double per variable")),
      dual_(call.optional_output<double>(given_.dual, Dtype::float64, size,
                                         "the dual must have one double per variable")) {}

pm_status Outputs::deliver(const Solution& solution) const {
    std::copy_n(solution.x, size_, x_);
    if (dual_ != nullptr) std::copy_n(solution.dual, size_, dual_);
    given_.value = solution.value;
    given_.kkt = solution.kkt;
    given_.iterations = solution.iterations;
    return report(solution.status);
}

GroupedOutputs::GroupedOutputs(Call& call, pm_solution* given, Index size,
                               const pm_array* intercepts, Index groups,
                               const pm_array* unidentified)
    : slopes_(call, given, size),
      size_(size),
      groups_(groups),
      intercepts_(call.optional_output<double>(intercepts, Dtype::float64, groups,
                                               "the intercepts must have one double per group")),
      unidentified_(call.optional_output<std::uint8_t>(
          unidentified, Dtype::uint8, size, "unidentified must have one uint8 per column")) {
    Workspace& workspace = call.workspace();
    scratch = {slopes_.scratch, workspace.take<double>(groups), workspace.take<double>(groups),
               workspace.take<bool>(size)};
}

pm_status GroupedOutputs::deliver() const {
    if (intercepts_ != nullptr) std::copy_n(scratch.intercepts, groups_, intercepts_);
    if (unidentified_ != nullptr) std::copy_n(scratch.unidentified, size_, unidentified_);
    return slopes_.deliver(scratch.slopes);
}

}  // namespace partialmin::c_api

using namespace partialmin;
using namespace partialmin::c_api;

const char* pm_last_error() {
    return last_error;
}

const char* pm_isa() {
    return active_kernels().isa;
}

pm_status pm_set_num_threads(int count) {
    if (count < 1 || count > 1024)
        return report(PM_INVALID_INPUT, "there may be 1 to 1024 threads");
    set_num_threads(count);
    return PM_OK;
}

pm_status pm_workspace_create(pm_workspace** workspace) {
    return guarded([&] {
        pm_workspace*& result = present(workspace);
        result = new pm_workspace(std::in_place);
        return PM_OK;
    });
}

void pm_workspace_destroy(pm_workspace* workspace) {
    delete workspace;
}

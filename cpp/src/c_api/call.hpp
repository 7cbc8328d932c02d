// One call of the C API: its checks, its workspace and its status.
#pragma once

#include <array>

#include "base/exclusive.hpp"
#include "base/overlap.hpp"
#include "base/verdict.hpp"
#include "base/workspace.hpp"
#include "partialmin/partialmin.h"

struct pm_workspace : partialmin::Exclusive<partialmin::Workspace> {
    using Exclusive::Exclusive;
};

namespace partialmin::c_api {

/// Ends a call before it has changed anything. The message must live for ever.
struct Invalid : std::exception {
    explicit Invalid(const char* text) : message(text) {}

    const char* message;
};

inline void require(bool condition, const char* message) {
    if (!condition) throw Invalid{message};
}

/// The released statuses do not tell an invalid value from one that is out of range.
inline void require(Verdict verdict, const char* message) {
    require(verdict == Verdict::answered, message);
}

template <class T>
T& present(T* pointer) {
    require(pointer != nullptr, "a required argument is NULL");
    return *pointer;
}

/// Records the message for pm_last_error, and returns the status.
pm_status report(pm_status status, const char* message) noexcept;
pm_status report_current_exception() noexcept;
const char* last_error() noexcept;

template <class Body>
pm_status guarded(const Body& body) noexcept {
    try {
        return body();
    } catch (...) {
        return report_current_exception();
    }
}

/// Reads arrays, and refuses any that overlaps an output. Name the inputs first.
class Call {
public:
    explicit Call(pm_workspace* given);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    [[nodiscard]] Workspace& workspace() const { return *workspace_; }

    /// Each message states the whole rule for its argument.
    Matrix read(const pm_array* array, const char* message);
    Matrix floats(const pm_array* array, const char* message);
    Numbers vector(const pm_array* array, Index size, const char* message);
    Numbers float_vector(const pm_array* array, Index size, const char* message);
    Numbers optional_vector(const pm_array* array, Index size, const char* message);
    Numbers weights(const pm_array* array, Index rows);
    void also_reads(Matrix input);

    /// It may be the very view that was named first, if `in_place`.
    MutableMatrix output(const pm_array* array, Dtype dtype, Index rows, Index columns,
                         bool in_place, const char* message);

    /// A contiguous vector; null if `array` is.
    template <class T>
    T* optional_output(const pm_array* array, Dtype dtype, Index size, const char* message) {
        return array != nullptr
                   ? static_cast<T*>(output(array, dtype, size, 1, false, message).data)
                   : nullptr;
    }

private:
    pm_workspace::Lease workspace_;
    bool is_own_;
    std::array<Matrix, 18> named_;
    std::size_t count_ = 0;
};

}  // namespace partialmin::c_api

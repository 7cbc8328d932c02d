#pragma once

#include <cstring>

#include "base/views.hpp"

namespace partialmin {

/// Scratch memory for one call at a time: taking is a pointer bump, and reset() frees it all.
///
/// The memory is kept, so a call allocates nothing once the workspace has served one as large.
class Workspace {
    struct Block;

public:
    /// The bytes that a workspace which belongs to a thread keeps between calls.
    static constexpr Index kept_by_a_thread = Index{8} << 20;

    Workspace() = default;

    /// For a few small arrays that live long: it allocates blocks of as few bytes as this.
    explicit Workspace(Index smallest_block) : smallest_block_(smallest_block) {}
    Workspace(const Workspace&) = delete;
    Workspace& operator=(const Workspace&) = delete;
    ~Workspace();

    /// Uninitialised room for `count` trivial values, on a cache line. Throws std::bad_alloc.
    template <class T>
    PARTIALMIN_INLINE T* take(Index count) {
        const Index bytes = (count * Index{sizeof(T)} + cache_line - 1) & -cache_line;
        if (bytes + gap >= end_ - cursor_) grow(bytes + gap);
        void* start = cursor_;
        cursor_ += bytes + gap;
        if constexpr (gap > 0) guard(start, bytes);
        return static_cast<T*>(start);
    }

    template <class T>
    PARTIALMIN_INLINE T* zeros(Index count) {
        T* start = take<T>(count);
        std::memset(start, 0, static_cast<std::size_t>(count) * sizeof(T));
        return start;
    }

    /// A tile whose padding is still to be zeroed by whatever fills it.
    PARTIALMIN_INLINE Tile tile(Index rows, Index columns) {
        return {take<double>(rows * padded(columns)), rows, columns, padded(columns)};
    }

    PARTIALMIN_INLINE Tile zero_tile(Index rows, Index columns) {
        return {zeros<double>(rows * padded(columns)), rows, columns, padded(columns)};
    }

    /// A workspace for each of several threads, the first of which is this one.
    Workspace& for_part(int part);

    /// Gives back, when it ends, all that was taken since it began.
    class Scope {
    public:
        explicit Scope(Workspace& owner)
            : owner_(owner), block_(owner.current_), cursor_(owner.cursor_), end_(owner.end_) {}
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;

        ~Scope() {
            owner_.current_ = block_;
            owner_.cursor_ = cursor_;
            owner_.end_ = end_;
        }

    private:
        Workspace& owner_;
        Block* block_;
        char* cursor_;
        char* end_;
    };

    /// Invalidates all that was taken. Returns the memory if there is more than `keep` bytes.
    void reset(Index keep = INT64_MAX) noexcept;

private:
    /// AddressSanitizer sees a block as one allocation, so its build leaves a gap after each take.
#ifdef PARTIALMIN_GUARD_WORKSPACE
    static constexpr Index gap = 4 * cache_line;
#else
    static constexpr Index gap = 0;
#endif

    /// Forbids the gap, and fills the room with rubbish that differs from one take to the next.
    static void guard(void* start, Index bytes);

    void grow(Index bytes);
    void release() noexcept;

    Index smallest_block_ = Index{64} << 10;
    Block* first_ = nullptr;
    Block* current_ = nullptr;
    char* cursor_ = nullptr;
    char* end_ = nullptr;
    Index capacity_ = 0;
    Workspace* sibling_ = nullptr;
};

}  // namespace partialmin

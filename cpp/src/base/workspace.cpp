#include "base/workspace.hpp"

#include <algorithm>
#include <new>

#include "base/huge_pages.hpp"

#ifdef PARTIALMIN_GUARD_WORKSPACE
#include <sanitizer/asan_interface.h>

#include <random>
#endif

namespace partialmin {
namespace {

constexpr std::align_val_t alignment{cache_line};

}  // namespace

/// The header of an allocation; `size` usable bytes follow it.
struct alignas(cache_line) Workspace::Block {
    Block* next;
    Index size;
};

Workspace::~Workspace() {
    release();
    delete sibling_;  // NOLINT(*-owning-memory): kernels include the header, so it has no <memory>.
}

Workspace& Workspace::for_part(int part) {
    if (part == 0) return *this;
    if (sibling_ == nullptr) sibling_ = new Workspace;  // NOLINT(*-owning-memory)
    return sibling_->for_part(part - 1);
}

#ifdef PARTIALMIN_GUARD_WORKSPACE
void Workspace::guard(void* start, Index bytes) {
    constexpr int rubbish[] = {0xff, 0x7f, 0x40, 0xc0};  // As floats: NaN, huge, and small ±.
    thread_local std::minstd_rand random;
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    ASAN_POISON_MEMORY_REGION(static_cast<char*>(start) + bytes, gap);
    std::memset(start, rubbish[random() % std::size(rubbish)], bytes);
}
#endif

void Workspace::grow(Index bytes) {
    Block** link = current_ != nullptr ? &current_->next : &first_;
    while (*link != nullptr && (*link)->size <= bytes) link = &(*link)->next;
    if (*link == nullptr) {
        const Index size = std::max(bytes + cache_line, smallest_block_);
        void* memory = ::operator new(sizeof(Block) + static_cast<std::size_t>(size), alignment);
        with_huge_pages(static_cast<char*>(memory), size);
        *link = new (memory) Block{nullptr, size};
        capacity_ += size;
    }
    current_ = *link;
    cursor_ = reinterpret_cast<char*>(current_ + 1);
    end_ = cursor_ + current_->size;
}

void Workspace::reset(Index keep) noexcept {
    if (capacity_ > keep) release();
    current_ = first_;
    cursor_ = first_ != nullptr ? reinterpret_cast<char*>(first_ + 1) : nullptr;
    end_ = first_ != nullptr ? cursor_ + first_->size : nullptr;
    if (sibling_ != nullptr) sibling_->reset(keep);
}

void Workspace::release() noexcept {
    while (first_ != nullptr) {
        Block* next = first_->next;
        ::operator delete(first_, alignment);
        first_ = next;
    }
    capacity_ = 0;
}

}  // namespace partialmin

// Replaces new and delete, through which the library makes all its allocations. Include it once.
#pragma once

#include <cstdlib>
#include <new>

/// Defined by the program.
void on_allocation();

#ifdef _WIN32
inline void* acquire(std::size_t size, std::size_t alignment) {
    return _aligned_malloc(size, alignment);
}
inline void release(void* memory) {
    _aligned_free(memory);
}
#else
inline void* acquire(std::size_t size, std::size_t alignment) {
    return std::aligned_alloc(alignment, size);
}
inline void release(void* memory) {
    std::free(memory);
}
#endif

inline void* allocate(std::size_t size, std::size_t alignment) {
    on_allocation();
    void* memory = acquire((size / alignment + 1) * alignment, alignment);
    if (memory == nullptr) throw std::bad_alloc();
    return memory;
}

void* operator new(std::size_t size) {
    return allocate(size, 16);
}
void* operator new[](std::size_t size) {
    return allocate(size, 16);
}
void* operator new(std::size_t size, std::align_val_t to) {
    return allocate(size, static_cast<std::size_t>(to));
}
void operator delete(void* memory) noexcept {
    release(memory);
}
void operator delete[](void* memory) noexcept {
    release(memory);
}
void operator delete(void* memory, std::size_t) noexcept {
    release(memory);
}
void operator delete[](void* memory, std::size_t) noexcept {
    release(memory);
}
void operator delete(void* memory, std::align_val_t) noexcept {
    release(memory);
}
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
    release(memory);
}

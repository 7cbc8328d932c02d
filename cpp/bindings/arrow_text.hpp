// A column of text, read where it lies through the Arrow C stream interface.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

#include "base/views.hpp"

namespace partialmin::bindings {

namespace py = pybind11;

/// The interface is a binary layout, so it needs no library. Whoever receives one of these structs
/// releases it.
namespace arrow {

struct Schema {
    const char* format;
    const char* name;
    const char* metadata;
    std::int64_t flags;
    std::int64_t n_children;
    Schema** children;
    Schema* dictionary;
    void (*release)(Schema*);
    void* private_data;
};

struct Chunk {
    std::int64_t length;
    std::int64_t null_count;  ///< -1 if not known.
    std::int64_t offset;
    std::int64_t n_buffers;
    std::int64_t n_children;
    const void** buffers;  ///< The first says which rows are valid, and is null if all are.
    Chunk** children;
    Chunk* dictionary;
    void (*release)(Chunk*);
    void* private_data;
};

struct Stream {
    int (*get_schema)(Stream*, Schema*);
    int (*get_next)(Stream*, Chunk*);
    const char* (*get_last_error)(Stream*);
    void (*release)(Stream*);
    void* private_data;
};

template <class Struct>
struct Owned : Struct {
    Owned() : Struct{} {}
    Owned(const Owned&) = delete;
    Owned& operator=(const Owned&) = delete;
    ~Owned() {
        if (this->release != nullptr) this->release(this);
    }
};

}  // namespace arrow

class ArrowText {
public:
    /// False unless the capsule holds a stream of strings without nulls.
    bool open(py::handle capsule) {
        constexpr const char* name = "arrow_array_stream";
        if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return false;
        auto* stream = static_cast<arrow::Stream*>(PyCapsule_GetPointer(capsule.ptr(), name));
        arrow::Owned<arrow::Schema> schema;
        if (stream->release == nullptr || stream->get_schema(stream, &schema) != 0) return false;
        const std::string_view format = schema.format;
        if (format == "u") read_chunk_ = read_offsets<std::int32_t>;
        if (format == "U") read_chunk_ = read_offsets<std::int64_t>;
        if (format == "vu") read_chunk_ = read_views;
        while (read_chunk_ != nullptr) {
            arrow::Chunk& chunk = chunks_.emplace_back();
            if (stream->get_next(stream, &chunk) != 0) return false;
            if (chunk.release == nullptr) return true;
            if (chunk.null_count != 0 && chunk.buffers[0] != nullptr) return false;
            starts_.push_back(rows() + chunk.length);
        }
        return false;
    }

    [[nodiscard]] Index rows() const { return starts_.back(); }

    void read(Index first, std::span<std::string_view> texts) const {
        auto at = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1;
        for (; !texts.empty(); ++at) {
            const Index count = std::min<Index>(std::ssize(texts), starts_[at + 1] - first);
            const arrow::Chunk& chunk = chunks_[at];
            read_chunk_(chunk, chunk.offset + first - starts_[at], texts.first(count));
            texts = texts.subspan(count);
            first += count;
        }
    }

private:
    template <class T>
    static T entry_at(const void* buffer, Index at) {
        T entry;  // Buffers need not be aligned.
        std::memcpy(&entry, static_cast<const char*>(buffer) + at * Index{sizeof(T)}, sizeof(T));
        return entry;
    }

    template <class Offset>
    static void read_offsets(const arrow::Chunk& chunk, Index row,
                             std::span<std::string_view> texts) {
        const void* offsets = chunk.buffers[1];
        const auto* bytes = static_cast<const char*>(chunk.buffers[2]);
        for (std::string_view& text : texts) {
            const auto start = entry_at<Offset>(offsets, row);
            text = {bytes + start, bytes + entry_at<Offset>(offsets, ++row)};
        }
    }

    /// A view is four words: the length, and then up to 12 bytes or else a prefix, the number of a
    /// buffer and an offset into that.
    static void read_views(const arrow::Chunk& chunk, Index row,
                           std::span<std::string_view> texts) {
        for (std::string_view& text : texts) {
            const char* view = static_cast<const char*>(chunk.buffers[1]) + 16 * row++;
            const auto word = [&](Index at) { return entry_at<std::uint32_t>(view, at); };
            if (word(0) <= 12) {
                text = {view + 4, word(0)};
            } else {
                text = {static_cast<const char*>(chunk.buffers[2 + word(2)]) + word(3), word(0)};
                __builtin_prefetch(text.data());
            }
        }
    }

    void (*read_chunk_)(const arrow::Chunk&, Index, std::span<std::string_view>) = nullptr;
    std::deque<arrow::Owned<arrow::Chunk>> chunks_;
    std::vector<Index> starts_ = {0};
};

}  // namespace partialmin::bindings

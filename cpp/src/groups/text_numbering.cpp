#include "groups/text_numbering.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <string>

#include "base/hashing.hpp"
#include "base/thread_pool.hpp"

namespace partialmin {
namespace {

template <class Word>
std::uint64_t word_at(const char* bytes) {
    Word word;
    std::memcpy(&word, bytes, sizeof word);
    return word;
}

std::uint64_t mix(std::uint64_t word) {
    return hash_of(static_cast<std::int64_t>(word));
}

/// Eight bytes from `first` on, padded with zeros, as a number that sorts as they do.
std::uint64_t sortable_word(std::string_view text, std::size_t first) {
    std::uint64_t word = 0;
    for (std::size_t at = first; at < first + 8; ++at) {
        word = (word << 8) | (at < text.size() ? static_cast<unsigned char>(text[at]) : 0U);
    }
    return word;
}

/// A hash table with open addressing. It keeps a copy of each distinct text.
class alignas(cache_line) TextNumbering {
public:
    /// Texts are hashed this many at a time, so that their misses of the cache overlap.
    static constexpr Index block = 128;

    /// Writes the number of each text. There may be up to `block` of them.
    void number(std::span<const std::string_view> texts, Code* numbers);

    [[nodiscard]] std::string_view text_of(Code number) const;
    [[nodiscard]] Index count() const { return std::ssize(keys_); }

    [[nodiscard]] std::vector<Code> ranks() const;

private:
    /// Tells short texts apart by itself, and longer ones nearly always.
    struct Key {
        std::uint64_t head;
        std::uint64_t tail;
        std::uint64_t length;

        static constexpr std::uint64_t longest_exact = 16;

        static Key of(std::string_view text);

        [[nodiscard]] bool equals(const Key& other) const {
            return ((head ^ other.head) | (tail ^ other.tail) | (length ^ other.length)) == 0;
        }

        [[nodiscard]] std::uint64_t hash() const;
    };

    [[nodiscard]] bool holds(Code number, const Key& key, std::string_view text) const;

    /// Finds the text's number from this slot on, or gives it a new one.
    inline Code search(std::size_t slot, const Key& key, std::string_view text);
    Code insert(std::size_t slot, const Key& key, std::string_view text);
    void grow();

    static constexpr Code vacant = -1;

    std::vector<Code> slots_ = std::vector<Code>(256, vacant);
    int shift_ = 64 - 8;
    std::vector<Key> keys_;
    std::vector<std::size_t> starts_;
    std::string bytes_;
};

/// The two words overlap where they must, so no byte beyond the text is read.
inline TextNumbering::Key TextNumbering::Key::of(std::string_view text) {
    const char* bytes = text.data();
    const std::size_t length = text.size();
    if (length >= 8) {
        std::uint64_t head = word_at<std::uint64_t>(bytes);
        for (std::size_t at = 8; at + 8 < length; at += 8) {
            head = mix(head) ^ word_at<std::uint64_t>(bytes + at);
        }
        return {head, word_at<std::uint64_t>(bytes + length - 8), length};
    }
    if (length >= 4) {
        return {word_at<std::uint32_t>(bytes), word_at<std::uint32_t>(bytes + length - 4), length};
    }
    if (length == 0) return {};
    const auto byte = [&](std::size_t at) { return word_at<std::uint8_t>(bytes + at); };
    return {byte(0) | (byte(length / 2) << 8), byte(length - 1), length};
}

inline std::uint64_t TextNumbering::Key::hash() const {
    return mix((mix(head) + length) ^ tail);
}

inline std::string_view TextNumbering::text_of(Code number) const {
    return {bytes_.data() + starts_[number], keys_[number].length};
}

inline bool TextNumbering::holds(Code number, const Key& key, std::string_view text) const {
    return key.equals(keys_[number]) &&
           (key.length <= Key::longest_exact || text_of(number) == text);
}

void TextNumbering::number(std::span<const std::string_view> texts, Code* numbers) {
    // A sparse table seldom makes a lookup take a second step, which would be mispredicted.
    const Index sparsity = count() < (Index{1} << 16) ? 5 : 3;
    while (sparsity * (count() + std::ssize(texts)) > std::ssize(slots_)) grow();

    std::array<Key, block> keys;
    std::array<std::size_t, block> homes;
    const Code* slots = slots_.data();
    const int shift = shift_;
    for (std::size_t at = 0; at < texts.size(); ++at) {
        keys[at] = Key::of(texts[at]);
        homes[at] = keys[at].hash() >> shift;
        __builtin_prefetch(slots + homes[at]);
    }
    const Key* known = count() > 0 ? keys_.data() : keys.data();  // Any key, for vacant slots.
    for (std::size_t at = 0; at < texts.size(); ++at) {
        numbers[at] = slots[homes[at]];
        __builtin_prefetch(known + std::max(numbers[at], 0));
    }
    // Most texts are in their home slots. The others are listed, since a branch would be random.
    std::array<std::size_t, block> others;
    std::size_t listed = 0;
    for (std::size_t at = 0; at < texts.size(); ++at) {
        others[listed] = at;
        const auto is_same =
            static_cast<unsigned>(keys[at].equals(known[std::max(numbers[at], 0)]));
        const bool can_tell = numbers[at] != vacant && keys[at].length <= Key::longest_exact;
        listed += 1 - (can_tell ? is_same : 0);
    }
    for (const std::size_t at : std::span(others).first(listed)) {
        numbers[at] = search(homes[at], keys[at], texts[at]);
    }
}

inline Code TextNumbering::search(std::size_t slot, const Key& key, std::string_view text) {
    while (slots_[slot] != vacant && !holds(slots_[slot], key, text)) {
        slot = (slot + 1) & (slots_.size() - 1);
    }
    return slots_[slot] != vacant ? slots_[slot] : insert(slot, key, text);
}

Code TextNumbering::insert(std::size_t slot, const Key& key, std::string_view text) {
    slots_[slot] = static_cast<Code>(count());
    keys_.push_back(key);
    starts_.push_back(bytes_.size());
    bytes_ += text;
    return slots_[slot];
}

void TextNumbering::grow() {
    slots_.assign(2 * slots_.size(), vacant);
    --shift_;
    for (Code number = 0; number < count(); ++number) {
        std::size_t slot = keys_[number].hash() >> shift_;
        while (slots_[slot] != vacant) slot = (slot + 1) & (slots_.size() - 1);
        slots_[slot] = number;
    }
}

std::vector<Code> TextNumbering::ranks() const {
    // Ids tend to share a prefix. The eight bytes after it settle most comparisons.
    std::string_view prefix = count() > 0 ? text_of(0) : "";
    for (Code number = 1; number < count(); ++number) {
        prefix = {prefix.begin(), std::ranges::mismatch(prefix, text_of(number)).in1};
    }
    struct Entry {
        std::uint64_t word;
        Code number;
    };
    std::vector<Entry> entries(count());
    for (Code number = 0; number < count(); ++number) {
        entries[number] = {sortable_word(text_of(number), prefix.size()), number};
    }
    std::ranges::sort(entries, [&](const Entry& a, const Entry& b) {
        return a.word != b.word ? a.word < b.word : text_of(a.number) < text_of(b.number);
    });
    std::vector<Code> ranks(count());
    for (Code rank = 0; rank < count(); ++rank) ranks[entries[rank].number] = rank;
    return ranks;
}

bool number_rows(TextNumbering& numbering, const TextReader& reader, Range rows, Code* numbers) {
    constexpr Index block = TextNumbering::block;
    std::array<std::string_view, block> room;
    for (Index first = rows.begin; first < rows.end; first += block) {
        const std::span texts(room.data(), std::min(block, rows.end - first));
        const bool is_full = numbering.count() > std::numeric_limits<Code>::max() - block;
        if (is_full || !reader.read(first, texts)) return false;
        numbering.number(texts, numbers + first);
    }
    return true;
}

}  // namespace

// Each thread numbers its own rows. The first table then takes in the others' texts.
std::optional<std::vector<Code>> number_texts(const TextReader& reader, Index rows, Code* numbers) {
    const int parts = reader.is_thread_safe ? parts_for(4 * rows) : 1;
    std::vector<TextNumbering> tables(parts);
    std::vector<std::uint8_t> are_read(parts);
    parallel_for(parts, [&](int part) {
        are_read[part] =
            number_rows(tables[part], reader, share(rows, part, parts), numbers) ? 1 : 0;
    });
    if (std::ranges::count(are_read, 0) > 0) return {};

    std::vector<std::vector<Code>> shared_numbers(parts);
    for (int part = 1; part < parts; ++part) {
        const TextReader distinct{[&](Index first, std::span<std::string_view> texts) {
            for (auto& text : texts) text = tables[part].text_of(static_cast<Code>(first++));
            return true;
        }};
        const Index count = tables[part].count();
        shared_numbers[part].resize(count);
        if (!number_rows(tables[0], distinct, {0, count}, shared_numbers[part].data())) return {};
    }
    parallel_for(parts, [&](int part) {
        const Range own = share(rows, part, parts);
        for (Index row = own.begin; part > 0 && row < own.end; ++row) {
            numbers[row] = shared_numbers[part][numbers[row]];
        }
    });
    return tables[0].ranks();
}

}  // namespace partialmin

// Copying between tiles and matrices of any layout and float type.
#pragma once

#include "kernels/base/simd.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

/// These may zero the padding, and leave it alone otherwise. `b` is one more column.
void pack(Matrix a, Tile tile);
void pack(Matrix a, Matrix b, Tile tile);

void unpack(Tile tile, MutableMatrix out);

}  // namespace PARTIALMIN_ISA

using PARTIALMIN_ISA::pack;
using PARTIALMIN_ISA::unpack;

namespace {

inline void clear_padding(Tile tile) {
    constexpr Index last = padded(1);
    for (Index row = 0; row < tile.rows; ++row) {
        for (Index at = tile.stride - last; at < tile.stride; at += step) {
            store(tile[row] + at, Doubles{});
        }
    }
}

}  // namespace
}  // namespace partialmin::kernels

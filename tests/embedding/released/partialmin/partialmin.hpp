// partialmin for C++20: the three kernels and the solvers, with owning types and exceptions.
//
// These headers only wrap the C API of partialmin.h, whose comments have the full contracts. So
// the library works with any compiler and standard library. Link to partialmin::partialmin.
#pragma once

#include "partialmin/least_squares.hpp"
#include "partialmin/projection.hpp"
#include "partialmin/ranking.hpp"
#include "partialmin/stream.hpp"

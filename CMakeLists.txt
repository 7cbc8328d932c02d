cmake_minimum_required(VERSION 3.21)
project(partialmin LANGUAGES CXX)

option(PARTIALMIN_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Some formulas rely on equal products cancelling, so the compiler may fuse nothing by itself.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno
                    $<$<BOOL:${PARTIALMIN_WERROR}>:-Werror>)

find_package(Threads REQUIRED)
add_library(partialmin STATIC
    cpp/src/centres.cpp
    cpp/src/constraints.cpp
    cpp/src/dispatch.cpp
    cpp/src/flattened.cpp
    cpp/src/gram_path.cpp
    cpp/src/grouped_nnls.cpp
    cpp/src/interrupt.cpp
    cpp/src/nnls.cpp
    cpp/src/partition.cpp
    cpp/src/projection.cpp
    cpp/src/qr_path.cpp
    cpp/src/segments.cpp
    cpp/src/thread_pool.cpp
    cpp/src/workspace.cpp)
target_include_directories(partialmin PUBLIC cpp/src)
target_link_libraries(partialmin PUBLIC Threads::Threads)

# Compiles the hot loops for one instruction set, with the flags that follow its name.
function(add_kernels isa)
    add_library(kernels_${isa} OBJECT
        cpp/src/kernels/flattened.cpp
        cpp/src/kernels/projection.cpp
        cpp/src/kernels/row_passes.cpp
        cpp/src/kernels/scans.cpp
        cpp/src/kernels/segments.cpp
        cpp/src/kernels/solvers.cpp
        cpp/src/kernels/table.cpp)
    target_compile_definitions(kernels_${isa} PRIVATE
        PARTIALMIN_ISA=${isa} PARTIALMIN_ISA_NAME="${isa}")
    target_compile_options(kernels_${isa} PRIVATE ${ARGN})
    target_sources(partialmin PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_kernels(avx2 -mavx2 -mfma)
    add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
    target_compile_definitions(partialmin PRIVATE PARTIALMIN_X86_KERNELS)
endif()

if(SKBUILD)
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
    find_package(pybind11 CONFIG REQUIRED)
    # threadpoolctl finds a library by its file name, so this one is distinctive.
    pybind11_add_module(_partialmin NO_EXTRAS
        cpp/bindings/core_call.cpp
        cpp/bindings/groups.cpp
        cpp/bindings/least_squares.cpp
        cpp/bindings/module.cpp
        cpp/bindings/projection.cpp
        cpp/bindings/ranking.cpp
        cpp/bindings/runtime.cpp)
    target_link_libraries(_partialmin PRIVATE partialmin)
    install(TARGETS _partialmin DESTINATION partialmin)
endif()

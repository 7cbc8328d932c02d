cmake_minimum_required(VERSION 3.21)
file(READ python/partialmin/_version.py version_file)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_file}")
project(partialmin VERSION ${version} LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()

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
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/src/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS cpp/src/kernels/*.cpp)
list(REMOVE_ITEM core_sources ${kernel_sources})
add_library(core OBJECT ${core_sources})
target_include_directories(core PUBLIC cpp/include cpp/src)
target_link_libraries(core PUBLIC Threads::Threads)

# Compiles the hot loops for one instruction set, with the flags that follow its name.
function(add_kernels isa)
    add_library(kernels_${isa} OBJECT ${kernel_sources})
    target_compile_definitions(kernels_${isa} PRIVATE
        PARTIALMIN_ISA=${isa} PARTIALMIN_ISA_NAME="${isa}")
    target_include_directories(kernels_${isa} PRIVATE cpp/src)
    target_compile_options(kernels_${isa} PRIVATE ${ARGN})
    target_sources(core INTERFACE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_kernels(avx2 -mavx2 -mfma)
    add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
    target_compile_definitions(core PRIVATE PARTIALMIN_X86_KERNELS)
endif()

# The library for C and C++ exports the C API and nothing else.
add_library(partialmin SHARED)
add_library(partialmin::partialmin ALIAS partialmin)
target_link_libraries(partialmin PRIVATE core)
target_include_directories(partialmin INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include> $<INSTALL_INTERFACE:include>)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(partialminConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS partialmin EXPORT targets LIBRARY DESTINATION lib)
install(DIRECTORY cpp/include/ DESTINATION include)
install(EXPORT targets FILE partialminConfig.cmake NAMESPACE partialmin::
        DESTINATION lib/cmake/partialmin)
install(FILES ${PROJECT_BINARY_DIR}/partialminConfigVersion.cmake DESTINATION lib/cmake/partialmin)

if(SKBUILD)
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
    find_package(pybind11 CONFIG REQUIRED)
    file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
    # threadpoolctl finds a library by its file name, so this one is distinctive.
    pybind11_add_module(_partialmin NO_EXTRAS ${binding_sources})
    target_link_libraries(_partialmin PRIVATE core)
    install(TARGETS _partialmin DESTINATION .)
endif()

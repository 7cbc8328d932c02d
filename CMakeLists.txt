cmake_minimum_required(VERSION 3.21)
file(READ python/partialmin/_version.py version_file)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_file}")
project(partialmin VERSION ${version} LANGUAGES CXX)

if(WIN32 AND NOT MINGW)
    message(FATAL_ERROR
        "On Windows, partialmin must be compiled by MinGW-w64, since MSVC lacks the vector "
        "extensions that the kernels use. Put its g++ on PATH, and set the environment variables "
        "CXX=g++ and CMAKE_GENERATOR=Ninja.")
endif()

# A parent project shares the names of targets, functions and options, so ours have a prefix.
option(PARTIALMIN_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
    if(NOT CMAKE_BUILD_TYPE)
        set(CMAKE_BUILD_TYPE Release)
    endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Some formulas rely on equal products cancelling, so the compiler may fuse nothing by itself.
add_compile_options(-Wall -Wextra -ffp-contract=off -fno-math-errno
                    $<$<BOOL:${PARTIALMIN_WERROR}>:-Werror>)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # With its default heap, GCC collects its garbage many times in each large source.
    add_compile_options(--param=ggc-min-heapsize=524288)
endif()

if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # On Windows, GCC aligns the stack to 16 bytes, yet spills wider vectors with aligned moves.
    add_compile_options(-Wa,-muse-unaligned-vector-move)
endif()

find_package(Threads REQUIRED)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/src/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS cpp/src/kernels/*.cpp)
list(REMOVE_ITEM core_sources ${kernel_sources})
add_library(partialmin_core OBJECT ${core_sources})
target_include_directories(partialmin_core PUBLIC cpp/include cpp/src)
target_link_libraries(partialmin_core PUBLIC Threads::Threads)
if(MINGW)
    target_compile_definitions(partialmin_core PUBLIC PARTIALMIN_EXPORTS)
    # Windows has none of the compiler's runtime libraries.
    target_link_options(partialmin_core INTERFACE -static)
endif()

# Parsing headers takes longer than compiling most drivers, so each family's are compiled together.
set_target_properties(partialmin_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS core_sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME family)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${family})
endforeach()

# Compiles the hot loops for one instruction set, with the flags that follow its name.
function(partialmin_add_kernels isa)
    set(kernels partialmin_kernels_${isa})
    add_library(${kernels} OBJECT ${kernel_sources})
    target_compile_definitions(${kernels} PRIVATE
        PARTIALMIN_ISA=${isa} PARTIALMIN_ISA_NAME="${isa}")
    target_include_directories(${kernels} PRIVATE cpp/src)
    target_compile_options(${kernels} PRIVATE ${ARGN})
    target_sources(partialmin_core INTERFACE $<TARGET_OBJECTS:${kernels}>)
endfunction()

partialmin_add_kernels(baseline)
# Ask the compiler: on macOS, CMAKE_SYSTEM_PROCESSOR names the host whatever the target is.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PARTIALMIN_TARGETS_X86_64)
if(PARTIALMIN_TARGETS_X86_64)
    partialmin_add_kernels(avx2 -mavx2 -mfma)
    partialmin_add_kernels(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
    # Each kernel would spend half a second on this header. ccache cannot cache with one precompiled.
    if(NOT CMAKE_CXX_COMPILER_LAUNCHER MATCHES ccache)
        target_precompile_headers(partialmin_kernels_avx2 PRIVATE <immintrin.h>)
        target_precompile_headers(partialmin_kernels_avx512 PRIVATE <immintrin.h>)
    endif()
    target_compile_definitions(partialmin_core PRIVATE PARTIALMIN_X86_KERNELS)
endif()

# The library for C and C++ exports the C API and nothing else.
add_library(partialmin SHARED)
add_library(partialmin::partialmin ALIAS partialmin)
target_link_libraries(partialmin PRIVATE partialmin_core)
target_include_directories(partialmin INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include> $<INSTALL_INTERFACE:include>)
# CMake refuses a C++ feature in a project that has only C.
target_compile_features(partialmin INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)

# Raise this only for a change that breaks programs which are linked already.
set(soversion 1)
if(PROJECT_IS_TOP_LEVEL AND SKBUILD)
    set(is_wheel TRUE)
else()
    set(is_wheel FALSE)
endif()
if(is_wheel AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    # A wheel cannot hold a symbolic link. Linkers, and programs linked before there was a version,
    # open libpartialmin.so, so that is the library. The file that its soname names is an empty
    # library which loads it.
    set(soname libpartialmin.so.${soversion})
    set_target_properties(partialmin PROPERTIES NO_SONAME ON)
    target_link_options(partialmin PRIVATE LINKER:-soname,${soname})

    # Linking to the real library would record its soname, and so the loader would need itself.
    file(CONFIGURE OUTPUT empty.cpp CONTENT "")
    add_library(partialmin_stand_in SHARED ${PROJECT_BINARY_DIR}/empty.cpp)
    set_target_properties(partialmin_stand_in PROPERTIES
        OUTPUT_NAME partialmin LIBRARY_OUTPUT_DIRECTORY stand_in)
    add_library(partialmin_loader SHARED ${PROJECT_BINARY_DIR}/empty.cpp)
    set_target_properties(partialmin_loader PROPERTIES
        OUTPUT_NAME partialmin SUFFIX .so.${soversion}
        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
    target_link_options(partialmin_loader PRIVATE LINKER:--no-as-needed)
    target_link_libraries(partialmin_loader PRIVATE partialmin_stand_in)
    install(TARGETS partialmin_loader LIBRARY DESTINATION lib)
elseif(NOT is_wheel)
    set_target_properties(partialmin PROPERTIES SOVERSION ${soversion})
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(partialminConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS partialmin EXPORT partialmin_targets
        LIBRARY DESTINATION lib ARCHIVE DESTINATION lib RUNTIME DESTINATION bin)
install(DIRECTORY cpp/include/ DESTINATION include)
install(EXPORT partialmin_targets FILE partialminConfig.cmake NAMESPACE partialmin::
        DESTINATION lib/cmake/partialmin)
install(FILES ${PROJECT_BINARY_DIR}/partialminConfigVersion.cmake DESTINATION lib/cmake/partialmin)

if(is_wheel)
    if(NOT CMAKE_CROSSCOMPILING)
        set(interpreter Interpreter)
    endif()
    find_package(Python 3.11 REQUIRED COMPONENTS ${interpreter} Development.Module)
    find_package(pybind11 CONFIG REQUIRED)
    file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
    # threadpoolctl finds a library by its file name, so this one is distinctive.
    pybind11_add_module(_partialmin NO_EXTRAS ${binding_sources})
    target_link_libraries(_partialmin PRIVATE partialmin_core)
    # So that pybind11 is parsed once.
    set_target_properties(_partialmin PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    install(TARGETS _partialmin DESTINATION .)
endif()

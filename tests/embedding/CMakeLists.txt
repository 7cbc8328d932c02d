cmake_minimum_required(VERSION 3.21)
project(embedding_tests LANGUAGES CXX)

if(PARTIALMIN_SOURCE)
    add_subdirectory(${PARTIALMIN_SOURCE} partialmin)
else()
    find_package(partialmin REQUIRED)
endif()

find_package(Threads REQUIRED)

# None asks for C++20, since the library's target must.
function(add_program name source)
    add_executable(${name} ${source})
    target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Werror)
    target_link_libraries(${name} PRIVATE partialmin::partialmin Threads::Threads)
endfunction()

# A program's own `new` does not replace a DLL's.
if(NOT WIN32)
    set(watchers allocations statuses)
endif()
foreach(name api sized_options streams threads ${watchers})
    add_program(${name} ${name}.cpp)
endforeach()

add_program(released_api api.cpp)
target_include_directories(released_api BEFORE PRIVATE released)

# Without inlining, and with the older object first, a shared name would give the older code.
add_library(older_object OBJECT older_object.cpp)
target_include_directories(older_object PRIVATE released)
target_compile_features(older_object PRIVATE cxx_std_20)
target_compile_options(older_object PRIVATE -O0)
add_program(terms "$<TARGET_OBJECTS:older_object>;terms.cpp")
target_compile_options(terms PRIVATE -O0)

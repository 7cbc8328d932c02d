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

foreach(name allocations api sized_options statuses)
    add_program(${name} ${name}.cpp)
endforeach()

add_program(released_api api.cpp)
target_include_directories(released_api BEFORE PRIVATE released)

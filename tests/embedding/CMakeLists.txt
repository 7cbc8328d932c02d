cmake_minimum_required(VERSION 3.21)
project(embedding_tests LANGUAGES CXX)

find_package(partialmin REQUIRED)

foreach(name allocations api)
    add_executable(${name} ${name}.cpp)
    target_compile_features(${name} PRIVATE cxx_std_20)
    target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Werror)
    target_link_libraries(${name} PRIVATE partialmin::partialmin)
endforeach()

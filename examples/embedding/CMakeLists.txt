# cmake -B build -DCMAKE_PREFIX_PATH="$(python -c 'import partialmin; print(partialmin.cmake_prefix())')"
cmake_minimum_required(VERSION 3.21)
project(embedding LANGUAGES C CXX)

find_package(partialmin REQUIRED)

add_executable(unmix unmix.c)
target_link_libraries(unmix PRIVATE partialmin::partialmin)

add_executable(ticks ticks.cpp)
target_link_libraries(ticks PRIVATE partialmin::partialmin)

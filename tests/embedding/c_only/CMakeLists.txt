# A project without C++, which builds a program of the first release in each way that it might link.
cmake_minimum_required(VERSION 3.21)
project(c_only LANGUAGES C)

find_package(partialmin REQUIRED)
set(lib $<TARGET_FILE_DIR:partialmin::partialmin>)
include_directories(BEFORE ../released)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

add_executable(by_target released.c)
target_link_libraries(by_target PRIVATE partialmin::partialmin)

add_executable(by_flag released.c)
target_link_libraries(by_flag PRIVATE -L${lib} -lpartialmin -Wl,-rpath,${lib})

# The released library had no version in its soname. This one stands in for it, but only to link to.
file(STRINGS ../released/partialmin/partialmin.h declarations REGEX "^PM_API")
string(REGEX MATCHALL "pm_[a-z_]+\\(" names "${declarations}")
list(TRANSFORM names REPLACE "(.+)" "void \\1void) {}")
list(JOIN names "\n" stubs)
file(CONFIGURE OUTPUT stubs.c CONTENT "${stubs}\n")
add_library(unversioned SHARED ${PROJECT_BINARY_DIR}/stubs.c)
set_target_properties(unversioned PROPERTIES OUTPUT_NAME partialmin)

add_executable(linked_before released.c)
target_link_libraries(linked_before PRIVATE unversioned -Wl,-rpath,${lib})
set_target_properties(linked_before PROPERTIES SKIP_BUILD_RPATH ON)

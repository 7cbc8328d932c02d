# Adds the sources as a subdirectory, and fails to configure if a name of theirs is in its way.
cmake_minimum_required(VERSION 3.21)
project(parent LANGUAGES ${LANGUAGE})

set(SKBUILD 2)  # The parent may be a Python package too.
file(CONFIGURE OUTPUT ${SOURCE} CONTENT "int main(void) { return 0; }\n")
foreach(name core kernels_baseline)
    add_library(${name} STATIC ${PROJECT_BINARY_DIR}/${SOURCE})
endforeach()
install(TARGETS core EXPORT targets)
install(EXPORT targets DESTINATION lib/cmake/parent)

file(READ ${PARTIALMIN_SOURCE}/CMakeLists.txt script)
string(REGEX MATCHALL "(function|macro|option)\\([A-Za-z_]+|EXPORT [A-Za-z_]+" names "${script}")
add_subdirectory(${PARTIALMIN_SOURCE} partialmin)
get_property(targets DIRECTORY ${PARTIALMIN_SOURCE} PROPERTY BUILDSYSTEM_TARGETS)
list(APPEND names ${targets})
list(FILTER names EXCLUDE REGEX "(^|[( ])(partialmin|PARTIALMIN)")
if(names)
    message(FATAL_ERROR "These names lack the prefix: ${names}")
endif()

add_executable(app ${PROJECT_BINARY_DIR}/${SOURCE})
target_link_libraries(app PRIVATE partialmin::partialmin)
set_target_properties(app PROPERTIES EXPORT_COMPILE_COMMANDS ON)

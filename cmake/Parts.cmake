# The library, and the functions that every folder builds with.

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(OpenMP REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(Jansson REQUIRED IMPORTED_TARGET jansson)

# Structs are filled in by name or from the front, and the rest is meant to be zero.
set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
set(cuda_warnings -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(FUSEGRAD_WERROR)
  list(APPEND warnings -Werror)
  list(APPEND cuda_warnings -Werror=all-warnings -Xcompiler=-Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${warnings}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_warnings}>")

if(FUSEGRAD_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitizers}>")
  add_link_options(${sanitizers})
endif()

if(FUSEGRAD_FUZZ)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-fsanitize=fuzzer-no-link>")
  add_link_options(-fsanitize=fuzzer-no-link)
endif()

set(dependencies OpenMP::OpenMP_C ZLIB::ZLIB PkgConfig::Jansson m)
if(FUSEGRAD_CUDA)
  # The static runtime loads the driver on first use, so the program starts where there is none.
  list(APPEND dependencies CUDA::cublas CUDA::cudart_static stdc++)
endif()

add_library(fusegrad)
add_library(fusegrad::fusegrad ALIAS fusegrad)
set_target_properties(fusegrad PROPERTIES LINKER_LANGUAGE C)
target_include_directories(fusegrad PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fusegrad PRIVATE ${dependencies})

# Lets a target include "FOLDER/x.h" for the given folders alone, through a folder of links.
function(fusegrad_sees target)
  foreach(folder IN LISTS ARGN)
    set(view ${PROJECT_BINARY_DIR}/views/${folder})
    file(MAKE_DIRECTORY ${view})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
    target_include_directories(${target} PRIVATE ${view})
  endforeach()
endfunction()

# fusegrad_part(NAME SOURCES ... [SEES FOLDER...]) adds sources to the library.
function(fusegrad_part name)
  cmake_parse_arguments(part "" "" "SOURCES;SEES" ${ARGN})
  add_library(${name} OBJECT ${part_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PRIVATE ${dependencies})
  fusegrad_sees(${name} ${part_SEES})
  target_sources(fusegrad PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

# fusegrad_program(NAME SOURCE...) builds a program on the library.
function(fusegrad_program name)
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(${name} PRIVATE fusegrad m)
endfunction()

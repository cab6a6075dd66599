# The shared and the static library, which fusegrad_part fills.

add_library(fusegrad SHARED)
add_library(fusegrad_static STATIC)
add_library(fusegrad::fusegrad ALIAS fusegrad)
add_library(fusegrad::static ALIAS fusegrad_static)

foreach(library fusegrad fusegrad_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME fusegrad LINKER_LANGUAGE C)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE "$<BUILD_INTERFACE:${dependencies}>")
endforeach()

# Structs are passed by value and may grow in a minor release, so the soname has that number too.
set_target_properties(fusegrad PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The shared library exports the functions that the public headers declare, and nothing else.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/fusegrad/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(exports "")
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX MATCHALL "\n[a-z][a-z0-9_ *]*[ *\n]fg_[a-z0-9_]+\\(" declarations "${text}")
  list(FILTER declarations EXCLUDE REGEX "^\n(static|typedef) ")
  list(TRANSFORM declarations REPLACE ".*[ *\n](fg_[a-z0-9_]+)\\($" "\\1")
  list(APPEND exports ${declarations})
endforeach()
set(script ${PROJECT_BINARY_DIR}/exports.map)
file(CONFIGURE OUTPUT ${script} CONTENT "{ global: @exports@; local: *; };\n" @ONLY)
target_link_options(fusegrad PRIVATE LINKER:--version-script=${script})
set_target_properties(fusegrad PROPERTIES LINK_DEPENDS ${script})

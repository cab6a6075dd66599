# A user's project, which check.sh copies out of the checkout. It takes fusegrad from the git
# repository FUSEGRAD_URL, or else from find_package.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

# Names and settings of the user's, which fusegrad must neither take nor trip over.
foreach(name runtime kernels ops models train cli tests own_op)
  add_custom_target(${name})
endforeach()
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)

if(FUSEGRAD_URL)
  include(FetchContent)
  FetchContent_Declare(fusegrad GIT_REPOSITORY ${FUSEGRAD_URL} GIT_TAG main)
  FetchContent_MakeAvailable(fusegrad)
else()
  find_package(fusegrad 0.1 REQUIRED)
endif()

add_executable(with_shared user.cpp)
add_executable(with_static user.cpp)
target_link_libraries(with_shared PRIVATE fusegrad::fusegrad)
target_link_libraries(with_static PRIVATE fusegrad::static)
target_compile_options(with_shared PRIVATE -Werror)
target_compile_options(with_static PRIVATE -Werror)

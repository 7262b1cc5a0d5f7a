# Builds one test program for each variant, from the objects that its extension uses.

# doctest is one header. A copy of it lets a cross-compiler do without this system's other headers.
find_file(doctest_header doctest/doctest.h PATHS /usr/include REQUIRED)
file(COPY "${doctest_header}" DESTINATION include/doctest)
include_directories(SYSTEM "${CMAKE_CURRENT_BINARY_DIR}/include")

file(GLOB test_sources CONFIGURE_DEPENDS test_*.cpp)
foreach(variant IN LISTS variants)
  set(program test_${variant})
  add_executable(${program} main.cpp ${test_sources})
  set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(${program} PROPERTIES UNITY_BUILD ${MERCER_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${program} PRIVATE core_${variant} base)
  add_test(NAME ${variant} COMMAND ${program})
endforeach()
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

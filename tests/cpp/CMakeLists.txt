# Builds one test program for each variant, from the objects that its extension uses.
find_package(doctest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.cpp)
foreach(variant IN LISTS variants)
  set(program test_${variant})
  add_executable(${program} main.cpp ${test_sources})
  set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set_target_properties(${program} PROPERTIES UNITY_BUILD ${MERCER_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${program} PRIVATE core_${variant} base doctest::doctest)
  add_test(NAME ${variant} COMMAND ${program})
endforeach()
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

cmake_minimum_required(VERSION 3.22)
project(mercer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(MERCER_VARIANTS "" CACHE STRING "Instruction sets to build; empty for all of this platform's")
option(MERCER_UNITY "Compile the bindings as one unit" ON)
option(MERCER_WERROR "Treat warnings as errors" OFF)
option(MERCER_SANITIZE "Check the extension with AddressSanitizer and UBSan" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The cmeel-eigen wheel keeps Eigen's headers in a prefix of its own, beside the Python packages.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "from importlib.metadata import distribution as d; print(d('cmeel-eigen').locate_file(''))"
  OUTPUT_VARIABLE eigen_site OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(eigen_headers "${eigen_site}/cmeel.prefix/include/eigen3")

set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx2 -mfma -mavx512f -mavx512dq)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")  # GCC 12 warns about its own AVX-512 header
  list(APPEND flags_avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
endif()
if(MERCER_VARIANTS)
  set(variants ${MERCER_VARIANTS})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(variants baseline avx2 avx512)
else()
  set(variants baseline)
endif()

file(GLOB sources CONFIGURE_DEPENDS src/cpp/*/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cpu\\.cpp$")

# A new profile needs no other edit, because kernel/leaf.cpp includes this list of them.
file(GLOB profile_headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src/cpp"
     src/cpp/kernel/profiles/*.h)
list(TRANSFORM profile_headers REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" profile_includes ${profile_headers})
file(CONFIGURE OUTPUT include/profile_headers.h CONTENT "${profile_includes}")
include_directories("${PROJECT_BINARY_DIR}/include")

# Compiled as one unit, the bindings instantiate pybind11 once, which saves a third of the build.
file(GLOB bindings src/cpp/bindings/*.cpp)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)

# NO_EXTRAS turns off link-time optimisation, which doubles the build and gains nothing here.
pybind11_add_module(_cpu NO_EXTRAS src/cpp/bindings/cpu.cpp)
install(TARGETS _cpu DESTINATION mercer/_engine)

# A whole extension for each instruction set: in a mixed binary, the linker may keep the AVX copy
# of an inline function for every caller.
foreach(variant IN LISTS variants)
  if(NOT DEFINED flags_${variant})
    message(FATAL_ERROR "Unknown variant '${variant}': choose baseline, avx2 or avx512.")
  endif()
  set(module _core_${variant})
  pybind11_add_module(${module} NO_EXTRAS ${sources})
  set_target_properties(${module} PROPERTIES UNITY_BUILD ${MERCER_UNITY} UNITY_BUILD_MODE GROUP)
  target_include_directories(${module} PRIVATE src/cpp)
  target_include_directories(${module} SYSTEM PRIVATE "${eigen_headers}")
  target_compile_definitions(${module} PRIVATE
    MERCER_MODULE=${module}
    MERCER_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
    EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY EIGEN_FAST_MATH=0)
  # Without contraction, a kernel value has the same bits on every code path.
  target_compile_options(${module} PRIVATE
    -Wall -Wextra -Wshadow $<$<BOOL:${MERCER_WERROR}>:-Werror>
    ${flags_${variant}} -ffp-contract=off -fno-math-errno -fvisibility-inlines-hidden)
  target_link_libraries(${module} PRIVATE Threads::Threads)
  if(MERCER_SANITIZE)  # at -O3, the instrumented loops take many times as long to compile
    target_compile_options(${module} PRIVATE
      -O1 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${module} PRIVATE -fsanitize=address,undefined)
  endif()
  install(TARGETS ${module} DESTINATION mercer/_engine)
endforeach()

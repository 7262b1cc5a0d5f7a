cmake_minimum_required(VERSION 3.22)

# Visual Studio would choose Microsoft's compiler, which lacks the vector types that mercer uses.
if(CMAKE_GENERATOR MATCHES "^Visual Studio" AND NOT CMAKE_GENERATOR_TOOLSET)
  message(STATUS "mercer needs Visual Studio's component \"C++ Clang tools for Windows\".")
  set(CMAKE_GENERATOR_TOOLSET ClangCL)
endif()
project(mercer LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)  # it doubles the build and gains nothing here
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# docs/installing.md describes these options.
set(MERCER_VARIANTS "" CACHE STRING "Instruction sets: a list, 'all', or empty for this machine")
set(MERCER_EIGEN "" CACHE PATH "The folder of Eigen 3.4's headers, or empty for those from pip")
option(MERCER_UNITY "Compile the core in three large units, as pip does" OFF)
option(MERCER_WERROR "Treat warnings as errors" OFF)
option(MERCER_SANITIZE "Check the code with AddressSanitizer and UBSan" OFF)
option(MERCER_TESTS "Also build the C++ tests, which need doctest" OFF)
option(MERCER_EXTENSION "Build the Python extension, and not only the core" ON)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  message(FATAL_ERROR "mercer needs GCC or Clang, for their vector types. On Windows, set the "
                      "environment variable CXX to clang-cl or to MinGW's g++.")
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)

# The cmeel-eigen wheel keeps Eigen's headers in a prefix of its own, beside the Python packages.
if(NOT MERCER_EIGEN)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -X utf8 -c
            "import importlib.metadata as m; print(m.distribution('cmeel-eigen').locate_file(''))"
    OUTPUT_VARIABLE eigen_site OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING UTF8
    COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(SET MERCER_EIGEN "${eigen_site}/cmeel.prefix/include/eigen3")
endif()

# --- Which instruction sets to build ---

set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx2 -mfma -mavx512f -mavx512dq)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")  # GCC 12 warns about its own AVX-512 header
  list(APPEND flags_avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
  if(MINGW)  # it spills wide registers to a stack that it has not aligned (GCC bug 54412)
    list(APPEND flags_avx2 -Wa,-muse-unaligned-vector-move)
    list(APPEND flags_avx512 -Wa,-muse-unaligned-vector-move)
  endif()
endif()

# The compiler is asked, because CMAKE_SYSTEM_PROCESSOR ignores the target of macOS and of Visual
# Studio. In a universal macOS build, the test fails for the ARM half.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" targets_x86_64)

if(MERCER_VARIANTS AND NOT MERCER_VARIANTS STREQUAL "all")
  set(variants ${MERCER_VARIANTS})
elseif(NOT targets_x86_64)
  set(variants baseline)
elseif(MERCER_VARIANTS OR CMAKE_CROSSCOMPILING)
  set(variants avx512 avx2 baseline)
else()
  # This machine uses only its fastest variant. The baseline lets the result run on any other.
  try_run(detection_status detection_compiled "${PROJECT_BINARY_DIR}/detection"
          "${PROJECT_SOURCE_DIR}/cmake/fastest_variant.cpp"
          CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/src/cpp"
          RUN_OUTPUT_VARIABLE fastest)
  if(NOT detection_status EQUAL 0)
    message(FATAL_ERROR "Could not detect this CPU's instruction sets. Set MERCER_VARIANTS=all.")
  endif()
  set(variants ${fastest} baseline)
  list(REMOVE_DUPLICATES variants)
endif()
message(STATUS "mercer's variants: ${variants}")

# --- What every file is compiled with ---

include_directories(src/cpp)
link_libraries(Threads::Threads)

# A new profile needs no other edit, because kernel/leaf.cpp includes this list of them.
file(GLOB profile_headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src/cpp"
     src/cpp/kernel/profiles/*.h)
list(TRANSFORM profile_headers REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" profile_includes ${profile_headers})
file(CONFIGURE OUTPUT include/profile_headers.h CONTENT "${profile_includes}")
include_directories("${PROJECT_BINARY_DIR}/include")

# Without contraction, a kernel value has the same bits on every code path.
set(flags -Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno)
if(MSVC)  # clang-cl gives these names other meanings
  list(TRANSFORM flags PREPEND /clang:)
elseif(MINGW)
  add_compile_options(-Wa,-mbig-obj)
  add_link_options(-static)  # Python does not look for MinGW's libraries on the PATH
endif()
add_compile_options(${flags} $<$<BOOL:${MERCER_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")  # GCC takes the files of a unit for headers
  add_compile_options(-Wno-subobject-linkage)
endif()
if(MERCER_SANITIZE)  # at -O3, the instrumented loops take many times as long to compile
  add_compile_options(
    -O1 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

# --- The code that is compiled once, for any CPU ---
# It cannot include simd/, because it is not told where Eigen is.

file(GLOB base_sources CONFIGURE_DEPENDS src/cpp/base/*.cpp)
add_library(base OBJECT ${base_sources})

# --- The core, which is compiled for each instruction set ---

# Adds some folders to the core. The files of a unit share Eigen's headers and their template
# instances. They also share one anonymous namespace, so their private names must differ.
function(add_unit unit)
  list(TRANSFORM ARGN REPLACE ".+" "src/cpp/\\0/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${unit})
  set(core_sources ${core_sources} ${sources} PARENT_SCOPE)
endfunction()
add_unit(gram kernel points gram reductions)
add_unit(svm svm)
add_unit(linalg simd linalg spatial loops)

# Each instruction set gets an extension of its own. In a mixed binary, the linker might keep the
# AVX copy of an inline function for every caller.
foreach(variant IN LISTS variants)
  if(NOT DEFINED flags_${variant})
    message(FATAL_ERROR "Unknown variant '${variant}': choose baseline, avx2 or avx512.")
  endif()
  set(core core_${variant})
  add_library(${core} OBJECT ${core_sources})
  set_target_properties(${core} PROPERTIES UNITY_BUILD ${MERCER_UNITY} UNITY_BUILD_MODE GROUP)
  target_include_directories(${core} SYSTEM PUBLIC "${MERCER_EIGEN}")
  target_compile_definitions(${core} PUBLIC
    EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY EIGEN_FAST_MATH=0
    EIGEN_STACK_ALLOCATION_LIMIT=16384)  # the caller's thread has only 128 KB with musl
  target_compile_options(${core} PUBLIC ${flags_${variant}})
endforeach()

if(MERCER_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

# --- The Python extension ---

if(NOT MERCER_EXTENSION)
  return()
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
if(MINGW)  # otherwise the headers of Python 3.11 take pointers for 32 bits
  target_compile_definitions(pybind11::module INTERFACE MS_WIN64=)
endif()

# As one unit, the bindings instantiate pybind11 only once. They only pass arguments on, so a low
# level of optimisation is enough.
file(GLOB binding_sources CONFIGURE_DEPENDS src/cpp/bindings/*.cpp)
list(FILTER binding_sources EXCLUDE REGEX "/(cpu|variant)\\.cpp$")
add_library(bindings OBJECT ${binding_sources})
set_target_properties(bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(bindings PRIVATE pybind11::module)
target_compile_definitions(bindings PRIVATE
  MERCER_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_compile_options(bindings PRIVATE
  $<IF:$<BOOL:${MERCER_SANITIZE}>,-O0,$<$<CONFIG:Release>:-O1>>)

# NO_EXTRAS keeps the symbols, so that a profile or a crash shows the names of functions.
pybind11_add_module(_cpu NO_EXTRAS src/cpp/bindings/cpu.cpp)
install(TARGETS _cpu DESTINATION mercer/_engine)

foreach(variant IN LISTS variants)
  set(core core_${variant})
  # The core comes first, because the linker keeps the first copy of an inline function.
  pybind11_add_module(_${core} NO_EXTRAS src/cpp/bindings/variant.cpp)
  target_link_libraries(_${core} PRIVATE ${core} base bindings)
  target_compile_definitions(_${core} PRIVATE MERCER_ENTRY_POINT=PyInit__${core})
  install(TARGETS _${core} DESTINATION mercer/_engine)
endforeach()

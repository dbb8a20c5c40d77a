cmake_minimum_required(VERSION 3.18...3.31)
project(ordinate LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# Pair arithmetic depends on every rounding happening exactly where it is written.
if(MSVC)
  add_compile_options(/fp:precise)
else()
  add_compile_options(-ffp-contract=off -fno-math-errno)
endif()

option(ORDINATE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
if(ORDINATE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g -O1)
  add_link_options(-fsanitize=address,undefined)
endif()

nanobind_add_module(_native NOMINSIZE native/module.cpp)
find_package(Threads REQUIRED)
target_link_libraries(_native PRIVATE Threads::Threads)

# The same source is compiled once for each instruction set, and module.cpp picks at run time.
function(add_instruction_set name)
  string(TOUPPER ${name} upper)
  add_library(${name} OBJECT native/instruction_set.cpp)
  target_compile_definitions(${name} PRIVATE ORDINATE_BUILD_${upper})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_sources(_native PRIVATE $<TARGET_OBJECTS:${name}>)
  target_compile_definitions(_native PRIVATE ORDINATE_HAS_${upper})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  if(MSVC)
    add_instruction_set(avx512 /arch:AVX512)
    add_instruction_set(avx2 /arch:AVX2)
  else()
    add_instruction_set(avx512 -mavx512f -mfma)
    add_instruction_set(avx2 -mavx2 -mfma)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  add_instruction_set(neon)
endif()

install(TARGETS _native LIBRARY DESTINATION ordinate/kernels)

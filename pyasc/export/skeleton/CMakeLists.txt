cmake_minimum_required(VERSION 3.16)

set(CMAKE_ASC_ARCHITECTURES dav-2201)
find_package(ASC REQUIRED)
project(replay LANGUAGES ASC CXX)

add_executable(replay main.asc)
target_compile_options(replay PRIVATE $<$<COMPILE_LANGUAGE:ASC>:--npu-arch=dav-2201>)

# Builds the example against an installed Lamina, once with each library.
cmake_minimum_required(VERSION 3.16)
project(classify C)
find_package(lamina 0.1 REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE lamina::lamina)

add_executable(classify_static classify.c)
target_link_libraries(classify_static PRIVATE lamina::static)

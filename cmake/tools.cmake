# The tools, and the command that handles their arguments.
pkg_check_modules(TOOL_LIBRARIES REQUIRED IMPORTED_TARGET jansson gumbo libjpeg libpng libexif)
find_library(CSV_LIBRARY csv REQUIRED)

include(cmake/report_page.cmake)
include(cmake/target_files.cmake)
lamina_sources(tool_sources vision report task quant npu)
add_library(lamina_tools STATIC ${tool_sources} ${report_page} ${target_files})
target_link_libraries(lamina_tools PUBLIC lamina_engine PkgConfig::TOOL_LIBRARIES ${CSV_LIBRARY})

lamina_sources(command_sources cli)
add_executable(lamina ${command_sources})
target_link_libraries(lamina PRIVATE lamina_tools ${LAMINA_COMMAND_LINK_FLAGS})

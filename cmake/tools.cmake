# The tools, and the command that handles their arguments.
pkg_check_modules(TOOL_LIBRARIES REQUIRED IMPORTED_TARGET jansson gumbo libjpeg libpng libexif)
find_library(CSV_LIBRARY csv REQUIRED)

# The report page's template, with its style and script put in, as the bytes of a C array.
foreach(part html css js)
  set(asset ${PROJECT_SOURCE_DIR}/src/report/page/page.${part})
  file(READ ${asset} page_${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
string(HEX "${page}" page)
string(REGEX REPLACE ".." "0x\\0," page "${page}")
file(CONFIGURE OUTPUT generated/report_page.c CONTENT "const unsigned char lm_report_page[] = {@page@ 0};\n" @ONLY)

lamina_sources(tool_sources vision report task quant npu)
add_library(lamina_tools STATIC ${tool_sources} ${PROJECT_BINARY_DIR}/generated/report_page.c)
target_link_libraries(lamina_tools PUBLIC lamina_engine PkgConfig::TOOL_LIBRARIES ${CSV_LIBRARY})

lamina_sources(command_sources cli)
add_executable(lamina ${command_sources})
target_link_libraries(lamina PRIVATE lamina_tools)

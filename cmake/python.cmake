# The Python package. The build tree holds an importable copy in python/.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB binding_sources CONFIGURE_DEPENDS python/core/*.c)
add_library(lamina_python MODULE ${binding_sources})
target_link_libraries(lamina_python PRIVATE lamina_engine Python::Module)
target_link_options(lamina_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(lamina_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                                               LIBRARY_OUTPUT_DIRECTORY python/lamina)
# The buffer protocol joined the stable ABI in 3.11.
if(Python_VERSION VERSION_GREATER_EQUAL 3.11)
  target_compile_definitions(lamina_python PRIVATE Py_LIMITED_API=0x030B0000)
endif()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/lamina)
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} python/lamina/*.py)
foreach(file ${package_files})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${file} ${PROJECT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()

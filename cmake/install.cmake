# What `cmake --install`, the .deb and the wheel hold.

# The command writes its own man page and completions, so they need a build that runs here as it is.
function(lamina_install_guides share)
  if(CMAKE_CROSSCOMPILING OR LAMINA_SANITIZE)
    return()
  endif()
  set(folder ${PROJECT_BINARY_DIR}/share)
  set(guides man/man1/lamina.1 bash-completion/completions/lamina zsh/vendor-completions/_lamina
             fish/vendor_completions.d/lamina.fish)
  set(requests --manual "--completion bash" "--completion zsh" "--completion fish")
  foreach(guide request IN ZIP_LISTS guides requests)
    separate_arguments(request)
    get_filename_component(place ${guide} DIRECTORY)
    file(MAKE_DIRECTORY ${folder}/${place})
    add_custom_command(OUTPUT ${folder}/${guide} COMMAND lamina ${request} >${folder}/${guide} DEPENDS lamina)
    list(APPEND written ${folder}/${guide})
  endforeach()
  add_custom_target(lamina_guides ALL DEPENDS ${written})
  install(DIRECTORY ${folder}/ DESTINATION ${share})
endfunction()

if(SKBUILD)
  install(TARGETS lamina_python DESTINATION lamina)
  install(TARGETS lamina DESTINATION ${SKBUILD_SCRIPTS_DIR})
  lamina_install_guides(${SKBUILD_DATA_DIR}/share)
  return()
endif()
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Before 1.0, a minor release may change the binary interface.
add_library(lamina_shared SHARED include/lamina.h)
target_link_libraries(lamina_shared PRIVATE -Wl,--whole-archive lamina_engine -Wl,--no-whole-archive)
set_target_properties(lamina_shared PROPERTIES LINKER_LANGUAGE C VERSION ${PROJECT_VERSION}
                                               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(lamina_shared lamina_engine PROPERTIES OUTPUT_NAME lamina)
install(TARGETS lamina_shared lamina_engine)
if(LAMINA_TOOLS)
  install(TARGETS lamina)
  lamina_install_guides(${CMAKE_INSTALL_DATADIR})
endif()
install(FILES include/lamina.h TYPE INCLUDE)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

# Both descriptions find the library from their own place, so an installed tree can be moved.
set(static_dependencies "-lprotobuf-c -lz -lm -ldl -lpthread")
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/lamina.pc.in lamina.pc @ONLY)
configure_file(cmake/lamina-config.cmake.in lamina-config.cmake @ONLY)
write_basic_package_version_file(lamina-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/lamina.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/lamina-config.cmake ${PROJECT_BINARY_DIR}/lamina-config-version.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/lamina)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Lamina maintainers")
set(CPACK_PACKAGE_DESCRIPTION "The command, and the C library with its header.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libprotobuf-c-dev, zlib1g-dev")
include(CPack)

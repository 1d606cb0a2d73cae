cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(ShapePrior)

set(EXTENSION_DESCRIPTION "Learn robust shape priors from labelled volumes, then check, repair and finish segmentations. The bundled models and networks are licensed under CC BY-SA 4.0.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE ${CMAKE_CURRENT_SOURCE_DIR}/LICENSE)
set(EXTENSION_README_FILE ${CMAKE_CURRENT_SOURCE_DIR}/README.md)
# Whoever publishes the extension fills these in, and scm_url in Resources/ShapePrior.json.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_CONTRIBUTORS "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# The library is listed from here, since a path that starts with ../ would build but not be installed.
file(GLOB_RECURSE library_scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ShapePriorLib/*.py)
file(GLOB_RECURSE library_data CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ShapePriorLib/data/*)
slicerMacroBuildScriptedModule(NAME ShapePriorLib SCRIPTS ${library_scripts} RESOURCES ${library_data})

add_subdirectory(ShapePrior)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${CMAKE_CURRENT_SOURCE_DIR}/ShapePrior/ShapePrior.py SLICER_ARGS --no-main-window)
endif()

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})

file(GLOB_RECURSE module_scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)

slicerMacroBuildScriptedModule(
  NAME ShapePrior
  SCRIPTS ${module_scripts}
  RESOURCES Resources/Icons/ShapePrior.png
  WITH_GENERIC_TESTS
  )

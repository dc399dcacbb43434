# Run by the `package` target, in the build folder.

function(pack system prefix extension flags)
  set(name "ShortPET-${VERSION}-${system}")
  set(work "${CMAKE_CURRENT_BINARY_DIR}/packing")
  file(REMOVE_RECURSE "${work}")
  file(COPY "${STAGE}/" DESTINATION "${work}/${name}/${prefix}" PATTERN "__pycache__" EXCLUDE)
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E tar ${flags} "../${name}.${extension}" ${ARGN} "${name}"
    WORKING_DIRECTORY "${work}" COMMAND_ERROR_IS_FATAL ANY)
  file(REMOVE_RECURSE "${work}")
  message(STATUS "Wrote ${name}.${extension}")
endfunction()

pack(linux-amd64 "" tar.gz czf)
pack(win-amd64 "" zip cf --format=zip)
if(REVISION)
  pack(macosx-amd64 "Slicer.app/Contents/Extensions-${REVISION}/ShortPET" tar.gz czf)
else()
  message(STATUS "For the macOS archive, configure with -DShortPET_SLICER_REVISION=...")
endif()

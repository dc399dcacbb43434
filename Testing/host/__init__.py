"""A strict stand-in for the parts of desktop Slicer that slicer-core lacks, on real Qt."""

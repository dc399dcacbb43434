"""What the three Slicer modules share. Only `form` and `panel` use Qt."""

# A RAM disk, to swap to.
add_module brd

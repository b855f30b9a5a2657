"""Models of any fields on a rectangular grid, such as turbulence and fires."""

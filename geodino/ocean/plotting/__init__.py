"""Maps, curves and animations. Figures are plain matplotlib ones, made without pyplot."""

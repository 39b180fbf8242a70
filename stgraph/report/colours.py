"""The colours of saved pictures. `static/base.css` has them for pages."""

INK, MUTED, FAINT, RULE, GROUND = "#1b2733", "#5b6b7b", "#9aa7b4", "#dfe5eb", "#f3f5f8"
BLUE, ORANGE, GREEN, RED = "#1f6fb5", "#d9741a", "#1d8a5c", "#c0392b"
SERIES = [BLUE, ORANGE, GREEN, "#8a56b8", RED, "#17a2b8", "#b8960c", "#d1569a", "#6b4f3a", MUTED, "#7aa82e", INK]

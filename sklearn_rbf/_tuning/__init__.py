"""How every automatic choice is asked for, searched and judged."""

"""What was made from what: lineage, impact, and their drawings. Nothing here reads content."""

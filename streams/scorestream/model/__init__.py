"""What users define: the definitions file, and the language of its expressions."""

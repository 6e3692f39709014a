"""Model files: JSON and arrays in one ZIP archive. docs/model-format.md is their specification."""

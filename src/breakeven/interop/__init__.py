"""Working with other libraries: importing their tree models, and patching scikit-learn."""

"""Other libraries' models and scripts: importing the first, and patching the second."""

"""CSV as people save it. Arrow splits and decodes; what the cells mean is decided here."""

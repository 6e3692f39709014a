from breakeven.interop.importers.estimators import ImportedModel as Imported  # noqa: F401  # MOVED

"""PLINK 1 binary genotypes: a .bed file of calls, a .bim of variants and a .fam of samples.

After three magic bytes, a .bed file has one row for each variant. A row holds four samples in each
byte, from the low bits up, and is padded to a whole byte. Such rows are called *packed* here.

    code    0   1        2   3
    value   2   missing  1   0

The value counts copies of the variant's first allele, which PLINK calls A1.

`fileset.py` opens and checks the files, `source.py` reads them, and `alignment.py` matches their
variants to a model's.
"""

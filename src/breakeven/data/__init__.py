"""Input handling: any array, data frame or file becomes a `Source`, which yields blocks of rows.

`inputs.as_source` is the way in. `memory.Memory` brings a block into host or GPU memory, and
`prepared.PreparedSource` decides whether the whole source stays there between passes.
"""

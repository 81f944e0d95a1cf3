# ATOM has no base recipe yet. Its scripts and results are recognized all the same.
about:
  spellings: [atom]
  starts: '\batom\.entrypoints'
  packages: [atom]
  variables: ["ATOM_*", "AITER_*"]

# Every setting is optional.
#
# results: /shared/bench
# fleet:
#   b200: {executor: slurm, partition: gpu, gpus-per-node: 8, runtime: pyxis}
# review: {pr-bilingual: error}
# prices: {b200: 1.95}

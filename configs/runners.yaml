labels:
  b200: [b200-node_0]
  b300: [b300-node_0]
  cpu: [cpu-local_0]
hardware:
  b200: { gpus-per-node: 8 }
  b300: { gpus-per-node: 8 }

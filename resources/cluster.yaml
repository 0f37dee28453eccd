# A many-core node of a cluster: steps run side by side, each in a process of its own.
storage:
  root: output # point this at a shared volume to read the results from other machines

compute:
  device: auto
  parallel_steps: 4
  threads: null

# A laptop or a small server: steps run in turn, in one process.
storage:
  root: output # a folder, relative to the project or absolute

compute:
  device: auto # auto, cpu, cuda or cuda:N
  parallel_steps: 1
  threads: 2 # per step; results repeat exactly only with the same number
